# The first candidate is kept unless another is clearly better on rows set aside for the choice.
candidates:
  - auto
  - learner: causal_forest
    settings: {n_estimators: 300}
  - s_learner
  - t_learner
  - x_learner
  - r_learner
  - dr_learner
