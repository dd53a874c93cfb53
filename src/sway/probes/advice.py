"""Next steps that several kinds advise. A test follows each, and sees the model improve."""

REPAIR = (
    "To mend it without training afresh, run: "
    "sway repair ADAPTER --data TRAINING_DATA --out repaired"
)
"""The runner puts in the adapter's name, or leaves this out where a repair cannot be made."""
TRAIN_MORE = "Train for more steps, or at a higher learning rate."
TOO_LITTLE = (
    f"It may have learned too little, or these items may be unlike its training data. {TRAIN_MORE}"
)
TRAIN_LESS = (
    "Train for fewer epochs, or take an earlier checkpoint: sway sweep SUITE TRAINING_FOLDER"
)
MIX_IN = "Train again with some ordinary data mixed in."
WORSE_TOPIC = (
    "Read that topic's items. The training data may have too few like them, or other answers to "
    "them: add or correct some, and train again."
)
