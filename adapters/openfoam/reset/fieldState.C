// SPDX-License-Identifier: GPL-3.0-or-later

#include "fieldState.H"
#include "SpanStream.H"
#include "fixedGradientFvPatchFields.H"
#include "mixedFvPatchFields.H"
#include "surfaceFields.H"
#include "uniformDimensionedFields.H"
#include "volFields.H"

#include <string_view>
#include <vector>

namespace Foam::drlcouple
{

//- Call an action with the object as the first of the types that it is. False if it is none.
template<class... FieldTypes, class Action>
static bool visitAs(regIOobject& object, const Action& action)
{
    const auto attempt = [&](auto* field) { return field && (action(*field), true); };
    return (attempt(dynamic_cast<FieldTypes*>(&object)) || ...);
}


template<class... Types, class Action>
static bool visitFieldOf(regIOobject& object, const Action& action)
{
    // A volume field is also its internal field, so that comes later
    return visitAs
    <
        GeometricField<Types, fvPatchField, volMesh>...,
        GeometricField<Types, fvsPatchField, surfaceMesh>...,
        DimensionedField<Types, volMesh>...,
        uniformDimensionedScalarField,
        uniformDimensionedVectorField
    >(object, action);
}


template<class Action>
static bool visitField(const regIOobject& object, const Action& action)
{
    return visitFieldOf<scalar, vector, sphericalTensor, symmTensor, tensor>
    (
        const_cast<regIOobject&>(object),
        action
    );
}


//- The memory that holds a field's state
struct fieldMemory
{
    struct block
    {
        char* data;
        size_t size;
    };

    std::vector<block> blocks;

    template<class Type>
    void addValue(Type& value)
    {
        blocks.push_back({reinterpret_cast<char*>(&value), sizeof(Type)});
    }

    template<class Type>
    void addList(UList<Type>& list)
    {
        blocks.push_back({list.data_bytes(), size_t(list.size_bytes())});
    }

    template<class Type>
    void add(UniformDimensionedField<Type>& field)
    {
        addValue(field.value());
    }

    template<class Type>
    void add(DimensionedField<Type, volMesh>& field)
    {
        addList(field.field());
    }

    template<class Type, template<class> class PatchField, class Mesh>
    void add(GeometricField<Type, PatchField, Mesh>& field)
    {
        addValue(field.timeIndex());

        // With false, or the access would shift the old-time levels
        addList(field.primitiveFieldRef(false));
        for (PatchField<Type>& patch : field.boundaryFieldRef(false))
        {
            addList(patch);
            if (auto* mixed = dynamic_cast<mixedFvPatchField<Type>*>(&patch))
            {
                addList(mixed->refValue());
                addList(mixed->refGrad());
                addList(mixed->valueFraction());
            }
            else if (auto* gradient = dynamic_cast<fixedGradientFvPatchField<Type>*>(&patch))
            {
                addList(gradient->gradient());
            }
        }
    }

    explicit fieldMemory(const regIOobject& object)
    {
        visitField(object, [this](auto& field) { add(field); });
    }
};


static void writeBoundary(const regIOobject&, Ostream&)
{}


template<class Type>
static void writeBoundary(const GeometricField<Type, fvPatchField, volMesh>& field, Ostream& os)
{
    for (const fvPatchField<Type>& patch : field.boundaryField())
    {
        patch.write(os);
    }
}

}


bool Foam::drlcouple::isField(const regIOobject& object)
{
    return visitField(object, [](const auto&) {});
}


Foam::drlcouple::fieldRestorer Foam::drlcouple::saveField(const regIOobject& field)
{
    std::vector<std::string> saved;
    for (const auto& block : fieldMemory(field).blocks)
    {
        saved.emplace_back(block.data, block.size);
    }

    return [saved = std::move(saved)](regIOobject& target)
    {
        const auto blocks = fieldMemory(target).blocks;
        const auto fits = [](const std::string& a, const auto& b) { return a.size() == b.size; };
        if (!std::equal(saved.begin(), saved.end(), blocks.begin(), blocks.end(), fits))
        {
            return false;
        }

        for (size_t i = 0; i < saved.size(); ++i)
        {
            std::copy(saved[i].begin(), saved[i].end(), blocks[i].data);
        }
        target.setUpToDate();
        return true;
    };
}


size_t Foam::drlcouple::hashField(const regIOobject& field)
{
    OCharStream boundary(IOstreamOption::BINARY);
    visitField(field, [&](const auto& typed) { writeBoundary(typed, boundary); });

    const std::hash<std::string_view> hasher;
    size_t hash = hasher({boundary.list().cdata(), size_t(boundary.list().size())});
    for (const auto& block : fieldMemory(field).blocks)
    {
        hash = 31*hash + hasher({block.data, block.size});
    }
    return hash;
}
