# Crop context at inference. The classifier stays as it was trained; context-retrain trains it anew.
trials: 10
classify.context: {low: 1, high: 3, step: 0.25}
