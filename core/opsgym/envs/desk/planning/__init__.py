"""Loading trucks: regions, their optimum and the grade of a plan. The solver is imported only when one is solved."""

from opsgym.envs.desk.planning.generator import PlanningConfig, all_shippable, generate_regions, new_order
from opsgym.envs.desk.planning.grading import BookingSteps, Loss, grade_plan
from opsgym.envs.desk.planning.heuristics import greedy
from opsgym.envs.desk.planning.solver import optimum

__all__ = [
    "BookingSteps",
    "Loss",
    "PlanningConfig",
    "all_shippable",
    "generate_regions",
    "grade_plan",
    "greedy",
    "new_order",
    "optimum",
]
