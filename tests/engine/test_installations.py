"""Which files are an installed package's."""

import pytest

from adcheck_engine.extend import installed_path


@pytest.mark.parametrize(
    ("file", "expected"),
    [
        ("lib/site-packages/solver/core.py", "solver/core.py"),
        ("lib/dist-packages/solver.py", "solver.py"),
        ("vendor/sklearn/base.py", "sklearn/base.py"),
        ("vendor/model.py", ""),
        ("my-packages/model.py", ""),
    ],
)
def test_a_package_is_known_by_its_folder_or_its_record(tmp_path, file, expected):
    (info := tmp_path / "vendor/scikit_learn-1.0.dist-info").mkdir(parents=True)
    (info / "RECORD").write_text("sklearn/base.py,sha256=abc,12\n", encoding="utf-8")
    assert installed_path(str(tmp_path / file)) == expected


def test_code_without_a_file_is_no_packages(tmp_path, monkeypatch):
    (folder := tmp_path / "site-packages/solver").mkdir(parents=True)
    monkeypatch.chdir(folder)
    assert installed_path("<a cell>") == ""
