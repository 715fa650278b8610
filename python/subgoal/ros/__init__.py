"""The planner as a ROS 2 node, which `subgoal-ros` runs. It needs a ROS installation, and the extra `subgoal[ros]`.

`subgoal.ros.node` has the node, and `subgoal.ros.plansys2` the one that stands in for PlanSys2's planner.
"""

from ._detections import scene_of

__all__ = ["scene_of"]
