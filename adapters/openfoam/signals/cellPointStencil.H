// SPDX-License-Identifier: GPL-3.0-or-later
//
// OpenFOAM's cellPoint interpolation at fixed points, as a weighted sum of nearby cells. The stock
// class interpolates the whole field to the mesh's vertices and searches each point's cell every
// time, which on a small mesh costs more than all the rest of the coupling.

#ifndef drlcouple_cellPointStencil_H
#define drlcouple_cellPointStencil_H

#include "polyMesh.H"

#include <vector>

namespace Foam::drlcouple
{

class cellPointStencil
{
    struct term
    {
        label probe;
        label cell;
        scalar weight;
    };

    const label size_;

    std::vector<term> terms_;

    bool interior_ = true;

public:

    //- Construct from the points and the cells that hold them
    cellPointStencil(const polyMesh& mesh, const UList<point>& points, const labelUList& cells);

    //- False if a point needs the values of a boundary or of another rank, which this leaves out
    bool interior() const { return interior_; }

    template<class Type>
    Field<Type> interpolate(const Field<Type>& cellValues) const
    {
        Field<Type> values(size_, Zero);
        for (const term& t : terms_)
        {
            values[t.probe] += t.weight*cellValues[t.cell];
        }
        return values;
    }
};

}

#endif
