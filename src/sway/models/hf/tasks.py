"""The class that serves each task."""

from sway.models.hf.causal.model import CausalModel
from sway.models.hf.classifier.model import ClassifierModel, RegressionModel
from sway.models.hf.classifier.value_head import ValueHeadModel
from sway.models.hf.detection import detect_task, value_head
from sway.models.hf.encoder.model import EncoderModel
from sway.models.hf.files import ModelFiles
from sway.models.hf.model import HFModel
from sway.models.hf.seq2seq.model import Seq2SeqModel

_TASKS = (CausalModel, Seq2SeqModel, ClassifierModel, RegressionModel, EncoderModel)


def model_type_for(files: ModelFiles) -> type[HFModel]:
    task = detect_task(files)
    if task == "regression" and value_head(files):
        return ValueHeadModel
    return next(model for model in _TASKS if model.task == task)
