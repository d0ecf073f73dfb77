"""Values as nodes, and nodes as values. The scene is RAS and the backend LPS; only this file knows."""

import numpy as np
import slicer
import vtk
from vtk.util import numpy_support

from respmotion.errors import InputError
from respmotion.values import DisplacementField, Grid, Volume
from respmotion_slicer.scene import Node

_FLIP = np.array([-1.0, -1.0, 1.0])


def flipped(points: np.ndarray) -> np.ndarray:
    """From RAS to LPS, or back: (..., 3)."""
    return points * _FLIP


def _grid(shape: tuple[int, ...], index_to_ras: np.ndarray) -> Grid:
    return Grid(shape, flipped(index_to_ras[:3, 3]), flipped(index_to_ras[:3, :3].T[::-1]))


def _matrix(steps: np.ndarray, origin: np.ndarray) -> vtk.vtkMatrix4x4:
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = flipped(steps[::-1]).T, flipped(origin)
    return slicer.util.vtkMatrixFromArray(matrix)


def to_world(node: Node | None) -> np.ndarray:
    """The matrix of the transforms that `node` lies under."""
    matrix, parent = vtk.vtkMatrix4x4(), node.GetParentTransformNode() if node else None
    if parent and not parent.IsTransformToWorldLinear():
        raise InputError("an input lies under a warping transform; harden or remove that first")
    if parent:
        parent.GetMatrixTransformToWorld(matrix)
    return slicer.util.arrayFromVTKMatrix(matrix)


def _placed(image: vtk.vtkImageData | None, matrix: vtk.vtkMatrix4x4, world: np.ndarray) -> list[Volume]:
    if image is None or image.GetPointData().GetScalars() is None or not image.GetNumberOfPoints():
        raise InputError("an input holds no voxels")
    corner = np.eye(4)
    corner[:3, 3] = image.GetExtent()[::2]
    grid = _grid(image.GetDimensions()[::-1], world @ slicer.util.arrayFromVTKMatrix(matrix) @ corner)
    voxels = numpy_support.vtk_to_numpy(image.GetPointData().GetScalars()).reshape(*grid.shape, -1)
    return [Volume(component, grid) for component in np.moveaxis(voxels, -1, 0)]


def volumes_of(node: Node, world: np.ndarray) -> list[Volume]:
    """One for each component of a volume node. They share its memory."""
    matrix = vtk.vtkMatrix4x4()
    node.GetIJKToRASMatrix(matrix)
    return _placed(node.GetImageData(), matrix, world)


def mask_of(node: Node, world: np.ndarray) -> Volume:
    """A label map, or the union of a segmentation's segments."""
    if not node.IsA("vtkMRMLSegmentationNode"):
        return volumes_of(node, world)[0]
    # On a copy, since converting would add a representation to the user's segmentation.
    copy, image, matrix = slicer.vtkMRMLSegmentationNode(), slicer.vtkOrientedImageData(), vtk.vtkMatrix4x4()
    copy.GetSegmentation().DeepCopy(node.GetSegmentation())
    if copy.GetSegmentation().GetNumberOfSegments() and copy.CreateBinaryLabelmapRepresentation():
        copy.GenerateMergedLabelmapForAllSegments(
            image, slicer.vtkSegmentation.EXTENT_UNION_OF_EFFECTIVE_SEGMENTS_PADDED
        )
    if image.IsEmpty():
        raise InputError("the segmentation is empty")
    image.GetImageToWorldMatrix(matrix)
    return _placed(image, matrix, world)[0]


def put_volume(node: Node, volume: Volume) -> None:
    with slicer.util.NodeModify(node):
        node.SetIJKToRASMatrix(_matrix(volume.grid.steps, volume.grid.origin))
        slicer.util.updateVolumeFromArray(node, volume.voxels)


def put_mask(segmentation: Node, mask: Volume) -> None:
    labels = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLLabelMapVolumeNode", segmentation.GetName())
    put_volume(labels, mask)
    labels.CreateDefaultDisplayNodes()
    segmentation.CreateDefaultDisplayNodes()
    slicer.modules.segmentations.logic().ImportLabelmapToSegmentationNode(labels, segmentation)
    segmentation.GetSegmentation().GetNthSegment(0).SetName(segmentation.GetName())
    slicer.mrmlScene.RemoveNode(labels)


def points_of(markups: Node) -> np.ndarray:
    points = np.zeros((markups.GetNumberOfControlPoints(), 3))
    for number, point in enumerate(points):
        markups.GetNthControlPointPositionWorld(number, point)
    placed = [
        markups.GetNthControlPointPositionStatus(n) == markups.PositionDefined for n in range(len(points))
    ]
    if not any(placed):
        raise InputError("the list of points is empty")
    return flipped(points[placed])


def put_points(markups: Node, points: np.ndarray) -> None:
    markups.CreateDefaultDisplayNodes()
    for number, point in enumerate(flipped(points)):
        markups.AddControlPoint(point.tolist(), str(number))
    markups.SetLocked(True)


def put_field(node: Node, field: DisplacementField, forward: bool = False) -> None:
    """Under this transform the moving image lies on the fixed one; with `forward`, the fixed on the moving."""
    grid, image, transform = field.grid, vtk.vtkImageData(), slicer.vtkOrientedGridTransform()
    image.SetDimensions(grid.shape[::-1])
    image.SetOrigin(flipped(grid.origin))
    image.SetSpacing(grid.spacing[::-1])
    vectors = np.ascontiguousarray(flipped(field.vectors.reshape(3, -1).T))
    image.GetPointData().SetScalars(numpy_support.numpy_to_vtk(vectors, deep=True))
    transform.SetDisplacementGridData(image)
    transform.SetGridDirectionMatrix(_matrix(grid.directions, np.zeros(3)))
    transform.SetInterpolationModeToLinear()
    (node.SetAndObserveTransformToParent if forward else node.SetAndObserveTransformFromParent)(transform)
