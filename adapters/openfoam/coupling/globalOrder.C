// SPDX-License-Identifier: GPL-3.0-or-later

#include "globalOrder.H"
#include "boundBox.H"

#include <algorithm>

namespace Foam::drlcouple
{

//- Sort by one axis, then each run of equal coordinates by the next. Centres differ in round-off
//  between decompositions, so coordinates are equal while no gap exceeds the tolerance.
static void sortByAxis
(
    label* first,
    label* last,
    const UList<point>& centres,
    const direction axis,
    const scalar tolerance
)
{
    if (axis == vector::nComponents || last - first < 2)
    {
        return;
    }

    const auto x = [&](const label i) { return centres[i][axis]; };
    std::sort(first, last, [&](const label a, const label b) { return x(a) < x(b); });

    for (label* next = first + 1; first != last; ++next)
    {
        if (next == last || x(next[0]) - x(next[-1]) > tolerance)
        {
            sortByAxis(first, next, centres, axis + 1, tolerance);
            first = next;
        }
    }
}


static labelList placesByPosition(const pointField& centres)
{
    const globalIndex ranks(centres.size());
    const scalar tolerance = 1e-7*boundBox(centres).mag();

    List<point> all;
    ranks.gather(centres, all);

    labelList order(identity(all.size()));
    sortByAxis(order.begin(), order.end(), all, 0, tolerance);

    labelList places(invert(order.size(), order));
    Pstream::broadcast(places);
    return labelList(places.slice(ranks.range()));
}

}


Foam::drlcouple::globalOrder::globalOrder(const labelUList& places)
:
    places_(places),
    ranks_(places.size())
{
    ranks_.gather(places_, allPlaces_);
}


Foam::drlcouple::globalOrder::globalOrder(const pointField& centres)
:
    globalOrder(placesByPosition(centres))
{}
