"""A scene from a 3D scene graph of Spark-DSG, as Hydra builds one. It needs the extra `subgoal[spark-dsg]`."""

from __future__ import annotations

import re
import warnings
from typing import Any

import networkx
import numpy as np
from spark_dsg import DsgLayers, DynamicSceneGraph

__all__ = ["to_networkx"]

# The layers of places on the ground.
GROUND = (DsgLayers.MESH_PLACES, DsgLayers.TRAVERSABILITY)

# The layers that are read, each with the type that its nodes get.
TYPES = {DsgLayers.OBJECTS: "item", **dict.fromkeys((DsgLayers.PLACES, *GROUND), "place"), DsgLayers.ROOMS: "room"}

# The semantic label of a node that has none.
NO_LABEL = 2**32 - 1


def to_networkx(graph: DynamicSceneGraph, *, goal: str | None = None) -> networkx.MultiDiGraph[str]:
    """The objects, places and rooms of `graph`, as a scene that you may add your robot to.

    A node is named by its label, or else its type, and its symbol: `mug-o3`, `place-p12`. It has a `position`, and a
    `label` and a `box` if the graph gives them. It is `in` its parent. Places and rooms are `connected` both ways to
    their neighbours, and `(distance a b)` is the straight line between those. Places on the ground, from the layers
    `MESH_PLACES` and `TRAVERSABILITY`, have the flag `on-ground`. Frontiers that are not yet explored are left out.
    """
    scene: networkx.MultiDiGraph[str] = networkx.MultiDiGraph(numbers={})
    if goal is not None:
        scene.graph["goal"] = goal
    nodes, names = [], {}
    for layer, kind in TYPES.items():
        # A graph may have a usual layer and no name for it.
        key = graph.get_layer_key(layer) or DsgLayers.name_to_layer_id(layer)
        is_there = key is not None and graph.has_layer(key.layer, key.partition)
        for node in graph.get_layer(key.layer, key.partition).nodes if is_there else ():
            if not getattr(node.attributes, "real_place", True):
                continue
            attributes = _attributes(graph, layer, node)
            name = f"{attributes.get('label', kind)}-{node.id.category}{node.id.category_id}".lower()
            # A node's symbol is unique in the whole graph, but a name ignores its case.
            name = f"ground-{name}" if name in scene else name
            scene.add_node(name, type=kind, **attributes)
            names[node.id.value] = name
            nodes.append(node)
    if nodes and all(scene.nodes[name]["type"] != "place" for name in scene):
        warnings.warn(f"the graph has no places, in {DsgLayers.PLACES} or in {' or '.join(GROUND)}", stacklevel=2)

    for node in nodes:
        name = names[node.id.value]
        for parent in sorted(node.parents() & names.keys()):
            scene.add_edge(name, names[parent], relation="in")
        if scene.nodes[name]["type"] == "item":
            continue
        for sibling in sorted(node.siblings() & names.keys()):
            scene.add_edge(name, names[sibling], relation="connected")
            way = np.subtract(scene.nodes[names[sibling]]["position"], scene.nodes[name]["position"])
            scene.graph["numbers"][f"(distance {name} {names[sibling]})"] = float(np.linalg.norm(way))
    return scene


def _attributes(graph: DynamicSceneGraph, layer: str, node: Any) -> dict[str, Any]:
    given = node.attributes
    attributes = {"position": given.position.tolist()}
    if layer in GROUND:
        attributes["on-ground"] = True
    if not hasattr(given, "semantic_label"):
        return attributes
    if label := re.sub(r"\W+", "-", _label(graph, layer, node)).strip("-").lower():
        attributes["label"] = label
    elif layer == DsgLayers.OBJECTS and given.semantic_label != NO_LABEL:
        attributes["semantic-label"] = given.semantic_label
    if given.bounding_box.is_valid():
        corners = np.array(given.bounding_box.corners())
        attributes["box"] = [*corners.min(axis=0).tolist(), *corners.max(axis=0).tolist()]
    return attributes


def _label(graph: DynamicSceneGraph, layer: str, node: Any) -> str:
    """From the layer's label space, or else the node's name, unless that only repeats its symbol."""
    # A label space is stored under its layer's name or under its number, and neither finds the other's.
    by_name, by_number = graph.get_labelspace(layer), graph.get_labelspace(node.layer.layer, node.layer.partition)
    labels = by_name.labels_to_names | by_number.labels_to_names
    name: str = node.attributes.name
    is_symbol = re.fullmatch(r"[A-Za-z]\(?\d+\)?", name)
    return str(labels.get(node.attributes.semantic_label, "" if is_symbol else name))
