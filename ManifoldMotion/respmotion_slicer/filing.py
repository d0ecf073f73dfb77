"""A result's folder in the Data module, which holds that result and nothing else.

Deleting the folder deletes all that is in it, and Slicer files the user's work beside the volume that it was made from:
Segment Editor does so at every stroke. So whatever else arrives in one of our folders is put beside the folder.
"""

from typing import Any

import slicer
import vtk

# Attributes of items in the subject hierarchy, which a copy of a node does not inherit.
_FOLDER = "RespiratoryMotion.Folder"
_PART = "RespiratoryMotion.Part"
_DRAWN = ("vtkMRMLSegmentationNode", "vtkMRMLLabelMapVolumeNode", "vtkMRMLModelNode")
_guarded = vtk.vtkWeakReference()  # the hierarchy that is being observed; closing a scene replaces it


def file_in_new_folder(node: Any) -> None:
    tree = _tree()
    folder = tree.CreateFolderItem(tree.GetSceneItemID(), node.GetName())
    tree.SetItemAttribute(folder, _FOLDER, "1")
    _file(tree, node, folder)


def file_beside(node: Any, other: Any) -> None:
    tree = _tree()
    if item := tree.GetItemByDataNode(other):
        _file(tree, node, tree.GetItemParent(item))


def result_nodes() -> list[Any]:
    """The nodes that hold results together, and so refer to their parts."""
    return [
        node
        for node in slicer.mrmlScene.GetNodes()
        if any(name.startswith("RespiratoryMotion.") for name in node.GetAttributeNames())
    ]


def adopt_stored_folders() -> None:
    """Release 0.1.0 did not mark its folders. It named each after the node that it put in first."""
    tree, results = _tree(), result_nodes()
    parts = {node.GetNodeReference(role) for node in results for role in ("Target", "Itv")}
    for folder in {tree.GetItemParent(item) for item in map(tree.GetItemByDataNode, results) if item}:
        items = _children(tree, folder)
        named_alike = tree.GetItemName(folder) in map(tree.GetItemName, items)
        if named_alike and folder != tree.GetSceneItemID() and not tree.HasItemAttribute(folder, _FOLDER):
            for item in items:
                node = tree.GetItemDataNode(item)
                if node and (node in parts or not any(map(node.IsA, _DRAWN))):
                    tree.SetItemAttribute(item, _PART, "1")
            tree.SetItemAttribute(folder, _FOLDER, "1")
    _move_strangers_out(tree)


def _tree() -> Any:
    tree = slicer.mrmlScene.GetSubjectHierarchyNode()
    if _guarded.Get() is not tree:
        _guarded.Set(tree)
        tree.AddObserver(
            tree.SubjectHierarchyItemReparentedEvent, _move_strangers_out, -1.0
        )  # after Data has looked
    return tree


def _file(tree: Any, node: Any, folder: int) -> None:
    item = tree.GetItemByDataNode(node) or tree.CreateItem(tree.GetSceneItemID(), node)
    tree.SetItemAttribute(item, _PART, "1")
    tree.SetItemParent(item, folder)


def _children(tree: Any, item: int, recursive: bool = False) -> list[int]:
    found = vtk.vtkIdList()
    tree.GetItemChildren(item, found, recursive)
    return list(map(found.GetId, range(found.GetNumberOfIds())))


def _move_strangers_out(tree: Any, _: str = "") -> None:
    everything = _children(tree, tree.GetSceneItemID(), recursive=True)
    for folder in (item for item in everything if tree.HasItemAttribute(item, _FOLDER)):
        for item in _children(tree, folder):
            if not tree.HasItemAttribute(item, _PART):
                tree.SetItemParent(item, tree.GetItemParent(folder))
