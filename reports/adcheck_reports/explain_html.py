"""An explanation as one self-contained page."""

from adcheck.diff import output_lines
from adcheck.explaining import plots, text
from adcheck.results import Result
from adcheck_reports.html_page import render


def explanation_page(result: Result) -> str:
    explanation = result.explanation
    sweep = explanation and explanation.sweep
    return render(
        "explain.html",
        result=result,
        heading=list(text.verdicts(result)),
        sections=text.sections(result, most_rows=1000) if explanation else [],
        sweep=sweep,
        axes=sweep and plots.axes(sweep),
        error_map=explanation and explanation.error_map,
        text=text,
        ending=text.ending(result),
        printed=list(output_lines(result.output, True)) if result.output else [],
    )
