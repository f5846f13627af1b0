"""`onoma evaluate`."""

from dataclasses import asdict
from typing import Annotated, Any

from typer import Argument

from onoma import defaults
from onoma.cli import options

_DECIMALS = 4


def run_evaluate(
    task: Annotated[str, Argument(metavar="TASK", help="link, extract, disambiguate, match, categorize or tag.")],
    gold: Annotated[str, Argument(metavar="GOLD", help="The labels: documents or a table.")],
    predicted: Annotated[str, Argument(metavar="PREDICTED", help="The task's output for the same input.")],
    output: options.Output = None,
    kb: options.Kb = None,
    columns: options.Columns = None,
    encoding: options.Encoding = None,
    text_column: options.TextColumn = defaults.TEXT_COLUMN,
    id_column: options.IdColumn = defaults.ID_COLUMN,
) -> None:
    """Score predictions against labels."""
    from onoma.api.evaluation import evaluate
    from onoma.api.output import check_outputs
    from onoma.cli.output import output_record, output_rows

    check_outputs([output], [gold, predicted])
    result = evaluate(
        task,
        gold,
        predicted,
        kb=kb,
        columns=options.parse_column_mapping(columns),
        encoding=encoding,
        text_column=text_column,
        id_column=id_column,
    )
    scores = asdict(result)
    if groups := scores.pop("groups", None):
        rows = [{"group": name, **group_scores} for name, group_scores in {**groups, "(mean)": scores}.items()]
        output_rows([_round_floats({column: row.get(column) for column in rows[0]}) for row in rows], output)
    else:
        output_record({name: value for name, value in _round_floats(scores).items() if value is not None}, output)


def _round_floats(row: dict[str, Any]) -> dict[str, Any]:
    return {name: round(value, _DECIMALS) if isinstance(value, float) else value for name, value in row.items()}
