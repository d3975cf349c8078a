"""What an experiment and its runs say about themselves in MLflow's interface.

MLflow reads descriptions as Markdown, so they hold no name that a user chose.
"""

import json

from awe_spec.results.lock import Result
from awe_spec.tracking.mlflow_experiment import DESCRIPTION

_VIEW = "accuracies"
# The saved view's columns in order, each with its width in pixels.
_COLUMNS = {
    "attributes.`Run Name`": 290,
    "metrics.`accuracy`": 110,
    "metrics.`accuracy_std`": 130,
    "params.`backbone`": 160,
    "params.`labels_used`": 130,
    "metrics.`alpha`": 90,
    "attributes.`Dataset`": 220,
}
_EXPERIMENT = """\
**[Show the accuracies side by side]({link})**, or choose **Columns** and tick `accuracy`.

Each row is a mean over seeds. With the search box empty, its **+** opens the seeds. `k` is the number of
labelled images a class. Duration is the time that making one model took. Metrics under `curve` are charts
along alpha, not results.
"""

CHECKPOINT_KEPT = "Its checkpoint is under **Artifacts**, or where the tag `checkpoint_uri` points."
CHECKPOINT_NOT_KEPT = "It has no artifacts, because its spec sets `keep_checkpoints: false`."
CHECKPOINT_ABSENT = (
    "It has no artifacts, because this workspace holds no checkpoint for it. Either the method stores "
    "nothing, or it was trained elsewhere, and `dvc pull` or `awe-spec run` will bring the checkpoint."
)


def experiment_tags(experiment_id: str) -> dict[str, str]:
    """A description, and the saved view of the table that it links to."""
    state = {
        "searchFilter": "tags.level = 'mean' and tags.current = 'true'",
        "selectedColumns": list(_COLUMNS),
        "columnOrder": list(_COLUMNS),
        "columnWidths": _COLUMNS,
    }
    link = f"#/experiments/{experiment_id}/runs?viewStateShareKey={_VIEW}&workflowType=machine_learning"
    return {
        DESCRIPTION: _EXPERIMENT.format(link=link),
        f"mlflow.sharedViewState.{_VIEW}": json.dumps(
            {"name": "Accuracies", "createdAt": 0, "state": json.dumps(state)}
        ),
    }


def run_description(result: Result, checkpoint_state: str) -> str:
    """`checkpoint_state` is one of the three sentences above."""
    sentences = [f"This run's result is the metric `accuracy`: {result.accuracy:.2f}%."]
    if result.started_from:
        sentences.append(
            "It started from a model fitted on the labelled images of the dataset that the parameter "
            "`started_from` names."
        )
    sentences.append(checkpoint_state)
    if checkpoint_state == CHECKPOINT_KEPT and result.alpha is not None:
        sentences.append(
            f"**Alpha ({result.alpha:g}) is still to be applied to that file.** It holds the trained "
            "weights, which every rule for alpha shares."
        )
    sentences.append(f'For the model as it was scored, call `awe_spec.load_checkpoint("{result.run_id}")`.')
    return "\n\n".join(sentences)
