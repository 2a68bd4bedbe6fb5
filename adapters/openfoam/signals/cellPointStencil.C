// SPDX-License-Identifier: GPL-3.0-or-later

#include "cellPointStencil.H"
#include "cellPointWeight.H"
#include "emptyPolyPatch.H"

Foam::drlcouple::cellPointStencil::cellPointStencil
(
    const polyMesh& mesh,
    const UList<point>& points,
    const labelUList& cells
)
:
    size_(points.size())
{
    bitSet onBoundary(mesh.nPoints());
    for (const polyPatch& patch : mesh.boundaryMesh())
    {
        if (!isA<emptyPolyPatch>(patch))
        {
            onBoundary.set(patch.meshPoints());
        }
    }

    forAll(points, probe)
    {
        // Linear within a tetrahedron of the cell's centre and three of its vertices
        const cellPointWeight tet(mesh, points[probe], cells[probe]);
        terms_.push_back({probe, cells[probe], tet.weights()[0]});

        forAll(tet.faceVertices(), corner)
        {
            const label vertex = tet.faceVertices()[corner];
            interior_ = interior_ && !onBoundary.test(vertex);

            // A vertex takes the mean of the cells round it, weighted by inverse distance
            const labelList& around = mesh.pointCells()[vertex];
            const pointField centres(mesh.cellCentres(), around);
            scalarField weights(1/mag(centres - mesh.points()[vertex]));
            weights *= tet.weights()[corner + 1]/sum(weights);
            forAll(around, i)
            {
                terms_.push_back({probe, around[i], weights[i]});
            }
        }
    }
}
