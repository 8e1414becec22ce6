"""Valid files: layouts, defaults, ids, and the ways in which people save them."""

import codecs

import pytest

ONE = "function: np.sin\ninputs: {x: 1}\n"


def ids(scenarios):
    return [scenario.id for scenario in scenarios]


@pytest.mark.parametrize(
    "text",
    [
        "- {name: p, function: np.sin}\n- {name: q, function: np.cos}\n",
        "---\nname: p\nfunction: np.sin\n---\nname: q\nfunction: np.cos\n---\n",
        "function: np.sin\nscenarios:\n  - name: p\n  - name: q\n",
        "- &base {name: p, function: np.sin}\n- {<<: *base, name: q}\n",
        "- {name: p, function: np.sin}\n---\nscenarios: [{name: q, function: np.cos}]\n",
    ],
)
def test_layouts(project, text):
    assert ids(project.load(text)) == ["a.yaml::p", "a.yaml::q"]


def test_the_name_defaults_to_the_stem(project):
    assert ids(project.load(ONE, "topic/soft.max.yml")) == ["topic/soft.max.yml::soft.max"]


@pytest.mark.parametrize("name", ["no", "on", "1.10", "007", "true", "2024-01-02", "12:30", "dérivée"])
def test_names_and_tags_are_text_as_written(project, name):
    (scenario,) = project.load(f"name: {name}\ntags:\n  - {name}\n{ONE}")
    assert (scenario.name, scenario.tags) == (name, [name])


def test_own_keys_replace_defaults_and_an_empty_one_cancels_them(project):
    inherits, overrides = project.load("""
        function: np.sin
        inputs: {x: 1}
        broken: why
        tolerance: {rtol: 1e-3}
        scenarios:
          - name: inherits
          - name: overrides
            inputs: {y: 1}
            broken:
    """)
    assert (list(inherits.inputs), inherits.broken, inherits.rtol) == (["x"], "why", 0.001)
    assert (list(overrides.inputs), overrides.broken, overrides.line) == (["y"], None, 7)


def test_each_combination_of_parameters_is_a_scenario(project):
    scenarios = project.load(ONE + "parameters: {eps: [1e-6, no], shape: [[2, 3]]}")
    assert ids(scenarios) == ["a.yaml::a[eps=1e-6,shape=[2,3]]", "a.yaml::a[eps=no,shape=[2,3]]"]
    assert [scenario.parameters["eps"] for scenario in scenarios] == [0.000001, "no"]


def test_one_word_stands_for_a_list(project):
    (scenario,) = project.load(ONE + "tags: slow\nbackends: forward\nrequires: scipy\nexpect: {rules: g}")
    assert (scenario.tags, scenario.backends) == (["slow"], ["forward"])
    assert (scenario.requires, scenario.expected_rules) == (["scipy"], ["g"])


def test_the_default_backends_follow_the_derivative(project):
    assert project.load(ONE)[0].backends == ["reverse", "forward"]
    assert project.load(ONE + "derivative: np.cos")[0].backends == ["manual"]


def test_an_unquoted_expression_after_a_bom_and_accents(project):
    text = "{name: é😀, function: ' np.multiply', inputs: {x: 2}, expect: {value: {expr: [2 * (1 + 2)]}},"
    assert project.result((text + " constants: {c: [3]}}").encode("utf-8-sig")).status == "pass"


ACCENTED = """\
name: dérivée
code: |
  def f(é):
      raise ValueError("déjà " + str(é))
inputs:
  é: 1e-6
"""


@pytest.mark.parametrize(
    "data",
    [
        ACCENTED.encode(),
        ACCENTED.rstrip().encode(),
        ACCENTED.replace("\n", "\r\n").encode(),
        ACCENTED.replace("\n", "\r").encode(),
        ACCENTED.encode("utf-8-sig"),
        ACCENTED.replace("\n", "\r\n").encode("utf-16"),
        codecs.BOM_UTF16_BE + ACCENTED.encode("utf-16-be"),
        ACCENTED.replace("  é:", "  e\u0301:").encode(),
    ],
    ids=["utf-8", "no-final-newline", "crlf", "cr", "bom", "utf-16", "utf-16-be", "decomposed"],
)
def test_how_a_file_was_saved_changes_nothing(project, data):
    result = project.result(data, "mes scénarios/é.yaml")
    assert (result.id, result.message) == ("mes scénarios/é.yaml::dérivée", "ValueError: déjà 1e-06")
    frame = result.checks[0].failure.frames[-1]
    assert (frame.file, frame.line) == ("mes scénarios/é.yaml", 4)
    assert frame.source == 'raise ValueError("déjà " + str(é))'
