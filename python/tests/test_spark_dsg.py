import numpy as np
import pytest
import spark_dsg as dsg

import subgoal
from subgoal.spark_dsg import to_networkx

SKILLS = subgoal.Skills.from_pddl("""(define (domain fetch) (:types item place room)
  (:predicates (at ?p - place) (in ?a ?b) (connected ?a ?b) (holding ?i - item) (mug ?i - item) (kitchen ?r - room))
  (:functions (distance ?a ?b))
  (:action go :parameters (?a ?b - place) :precondition (and (at ?a) (connected ?a ?b))
    :effect (and (not (at ?a)) (at ?b) (increase (total-cost) (distance ?a ?b))))
  (:action take :parameters (?i - item ?p - place) :precondition (and (at ?p) (in ?i ?p)) :effect (holding ?i)))""")


def add(graph, layer, symbol, attributes, parent=None, **fields):
    for name, value in fields.items():
        setattr(attributes, name, value)
    node = dsg.NodeSymbol(symbol[0], int(symbol[1:]))
    assert graph.add_node(layer, node, attributes)
    if parent:
        assert graph.insert_edge(dsg.NodeSymbol(parent[0], int(parent[1:])), node)


@pytest.fixture(params=[dsg.DsgLayers.OBJECTS, 2], ids=["labels by the layer's name", "labels by its number"])
def house(request, tmp_path):
    """From p0, the way to the kitchen's p3 is short through p1 and p2, and has fewer steps through the far p4."""
    graph = dsg.DynamicSceneGraph()
    graph.set_labelspace(dsg.Labelspace({0: "mug", 1: "Coffee Table"}), request.param)
    add(graph, dsg.DsgLayers.ROOMS, "R0", dsg.RoomNodeAttributes(), name="R(0)")
    add(graph, dsg.DsgLayers.ROOMS, "R1", dsg.RoomNodeAttributes(), name="Kitchen")
    for number, (x, y) in enumerate([(0, 0), (1, 0), (2, 0), (3, 0), (1, 9)]):
        room = "R1" if number == 3 else "R0"
        add(graph, dsg.DsgLayers.PLACES, f"p{number}", dsg.PlaceNodeAttributes(), room, position=[x, y, 0])
    for ends in [(1, 0), (1, 2), (2, 3), (0, 4), (4, 3)]:
        assert graph.insert_edge(*(dsg.NodeSymbol("p", end) for end in ends))
    turned = dsg.BoundingBox([2, 2, 1], [0, 0, 0.5], np.pi / 4)
    add(graph, dsg.DsgLayers.OBJECTS, "O0", dsg.ObjectNodeAttributes(), "p0", semantic_label=1, bounding_box=turned)
    add(graph, dsg.DsgLayers.OBJECTS, "O1", dsg.ObjectNodeAttributes(), "p1", semantic_label=0)
    add(graph, dsg.DsgLayers.OBJECTS, "O2", dsg.ObjectNodeAttributes(), "p3", semantic_label=0)
    graph.save(str(tmp_path / "house.json"))
    return dsg.DynamicSceneGraph.load(str(tmp_path / "house.json"))


@pytest.mark.filterwarnings("error")
def test_the_kitchens_mug_is_fetched_by_the_shortest_way(house):
    goal = "(exists (?i - item ?p - place) (and (mug ?i) (in ?i ?p) (in ?p kitchen-r1) (holding ?i)))"
    scene = to_networkx(house, goal=goal)
    scene.nodes["place-p0"]["at"] = True
    decision = subgoal.Planner(SKILLS, scene).plan()
    assert decision.plan == [*(f"(go place-p{n} place-p{n + 1})" for n in range(3)), "(take mug-o2 place-p3)"]
    assert decision.cost == pytest.approx(3)


def test_nodes_have_plain_names_and_boxes_along_the_axes(house):
    scene = to_networkx(house)
    assert {"room-r0", "kitchen-r1", "coffee-table-o0"} < set(scene) and len(scene) == 10
    reach = np.sqrt(2)
    assert scene.nodes["coffee-table-o0"]["box"] == pytest.approx([-reach, -reach, 0, reach, reach, 1])
    assert "box" not in scene.nodes["mug-o1"]


def test_a_graph_with_no_layers_is_an_empty_scene():
    assert len(to_networkx(dsg.DynamicSceneGraph(True))) == 0


def test_places_on_the_ground_count_frontiers_do_not_and_a_label_keeps_its_number():
    graph = dsg.DynamicSceneGraph()
    add(graph, dsg.DsgLayers.name_to_layer_id(dsg.DsgLayers.MESH_PLACES), "P0", dsg.Place2dNodeAttributes())
    add(graph, dsg.DsgLayers.PLACES, "p0", dsg.PlaceNodeAttributes())
    add(graph, dsg.DsgLayers.PLACES, "f0", dsg.PlaceNodeAttributes(), real_place=False)
    add(graph, dsg.DsgLayers.OBJECTS, "O0", dsg.ObjectNodeAttributes(), "P0", semantic_label=7)
    scene = to_networkx(graph)
    assert set(scene) == {"item-o0", "place-p0", "ground-place-p0"} and scene.has_edge("item-o0", "ground-place-p0")
    assert scene.nodes["item-o0"]["semantic-label"] == 7 and scene.nodes["ground-place-p0"]["on-ground"]


def test_a_graph_with_no_places_is_said_to_have_none():
    graph = dsg.DynamicSceneGraph()
    add(graph, dsg.DsgLayers.OBJECTS, "O0", dsg.ObjectNodeAttributes())
    with pytest.warns(UserWarning, match="no places, in PLACES or in MESH_PLACES"):
        assert list(to_networkx(graph)) == ["item-o0"]
