"""How well `label_noise` ranks the wrong labels that people gave in NoisyAG-News, beside cleanlab.

Both get the same MiniLM embeddings. cleanlab is run in both ways that it documents: on five-fold
out-of-sample probabilities of a logistic regression, with each of its scores; and through `Datalab`
on the features alone, which uses ten neighbours. Install it apart from sway, and put it on the
PYTHONPATH. The intervals are from a paired bootstrap over the rows.
"""

import argparse
from pathlib import Path

import numpy as np
from cleanlab import Datalab
from cleanlab.rank import get_label_quality_scores
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, roc_auc_score
from sklearn.model_selection import StratifiedKFold, cross_val_predict

from benchmarks.audit_findings.data import audited, json_lines, new_context
from sway.audit.checks.label_noise import label_chances
from sway.models.embeddings import DEFAULT_ENCODER


def main(data: Path) -> None:
    rows, context = json_lines(data / "noisy_ag_news/train.jsonl"), new_context()
    labels = np.array([row["label"] for row in rows])
    wrong = labels != [row["true_label"] for row in rows]
    points = context.embed([row["text"] for row in rows], DEFAULT_ENCODER)

    ours = label_chances(points, labels)[np.arange(len(rows)), labels]
    qualities = {"sway": ours}
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    chances = cross_val_predict(
        LogisticRegression(), points, labels, cv=folds, method="predict_proba"
    )
    for method in ("self_confidence", "normalized_margin", "confidence_weighted_entropy"):
        qualities[f"cleanlab, {method}"] = get_label_quality_scores(labels, chances, method=method)
    lab = Datalab({"label": labels}, label_name="label", verbosity=0)
    lab.find_issues(features=points, issue_types={"label": {}})
    qualities["cleanlab, Datalab"] = lab.get_issues("label")["label_score"].to_numpy()

    draws = np.random.default_rng(0).integers(len(rows), size=(300, len(rows)))

    def precisions(quality: np.ndarray) -> np.ndarray:
        return np.array([average_precision_score(wrong[draw], -quality[draw]) for draw in draws])

    own = precisions(ours)
    for name, quality in qualities.items():
        ranked = wrong[np.argsort(quality, kind="stable")]
        low, high = np.percentile(own - precisions(quality), [2.5, 97.5])
        print(
            f"{name}: {ranked[:100].sum()} of the first 100, {ranked[:300].sum()} of 300, average "
            f"precision {average_precision_score(wrong, -quality):.3f} (sway's lead {low:.3f} to "
            f"{high:.3f}), AUROC {roc_auc_score(wrong, -quality):.3f}"
        )
    audit = audited(context, [{"text": row["text"], "label": row["label"]} for row in rows])
    (found,) = (flag for flag in audit.flags if flag.kind == "label_noise")
    listed = wrong[found.lines - 1]
    print(
        f"The audit lists {len(listed)} rows: {listed.sum()} are wrong, and {listed[:100].sum()} "
        f"of its first 100. It {'stops' if found.stops_gate else 'does not stop'} the gate."
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    main(parser.parse_args().data)
