from tensorfmt.flows.runner import PrefectRunner as Stages

__all__ = ["Stages"]
