def classify(model, patients):
    """Logistic regression. A probability above one half is a score above zero."""
    weights, intercept = model[:-1], model[-1]
    malignant = patients @ weights + intercept > 0
    return {"malignant": malignant, "malignant_count": malignant.sum()}
