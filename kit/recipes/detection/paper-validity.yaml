# The paper's best public submission: `paper`, with the validity head as a third signal.
fuse:
  weights: {detector: 0.30, classifier: 0.65, validity: 0.05}
