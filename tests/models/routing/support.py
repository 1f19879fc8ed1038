from astra.frontends.evals.scripted_model import whole


def decides(confidence=0.9, **choices):
    answers = {name: {"type": "choice", "choice": label, "confidence": confidence} for name, label in choices.items()}
    return whole({"model": "jev-1.14.0", "answers": answers})
