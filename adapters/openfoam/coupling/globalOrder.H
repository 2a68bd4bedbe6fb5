// SPDX-License-Identifier: GPL-3.0-or-later
//
// The place that each of a rank's items (faces, cells, probes) has in the one array that the
// server sees, whatever the decomposition.

#ifndef drlcouple_globalOrder_H
#define drlcouple_globalOrder_H

#include "globalIndex.H"
#include "pointField.H"

namespace Foam::drlcouple
{

class globalOrder
{
    //- The place of each local item
    labelList places_;

    globalIndex ranks_;

    //- On the master, the places of every rank's items, rank after rank
    labelList allPlaces_;

public:

    //- Construct from the place of each local item. Collective.
    explicit globalOrder(const labelUList& places);

    //- Order items by position: by x, then y, then z. Collective.
    explicit globalOrder(const pointField& centres);

    label totalSize() const { return ranks_.totalSize(); }

    //- The whole array on the master, and nothing elsewhere. Collective.
    template<class Type>
    Field<Type> gather(const UList<Type>& local) const
    {
        List<Type> all;
        ranks_.gather(local, all);

        Field<Type> ordered(allPlaces_.size());
        ordered.rmap(all, allPlaces_);
        return ordered;
    }

    //- This rank's part of the whole array
    scalarField select(const scalarField& all) const { return scalarField(all, places_); }
};

}

#endif
