"""Records how many rows each step of an analysis keeps, and draws that as a Mermaid chart."""


class LineageSession:
    """The steps of one analysis, in order."""

    def __init__(self, name="analysis", design_id=None):
        self.name = name
        self.design_id = design_id
        self.steps = []


def tracked_pipe(function, *, reason, session):
    """Wrap `function` for `DataFrame.pipe`, so that `session` learns what it did and why."""

    def step(frame, *args, **kwargs):
        before = len(frame)
        result = function(frame, *args, **kwargs)
        session.steps.append((reason, before, len(result)))
        return result

    return step


def export_lineage_as_mermaid(session, project_path=None):
    """Return the source of the chart. No file is written, whatever `project_path` is."""
    first = f"{session.steps[0][1]} rows" if session.steps else "no tracked steps"
    lines = ["graph LR", f'    n0["{first}"]']
    for number, (reason, _, after) in enumerate(session.steps):
        label = " ".join(str(reason).split()).replace('"', "#quot;")
        lines.append(f'    n{number} -->|"{label}"| n{number + 1}["{after} rows"]')
    return "\n".join(lines)
