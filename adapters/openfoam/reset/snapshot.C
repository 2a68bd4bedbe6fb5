// SPDX-License-Identifier: GPL-3.0-or-later

#include "snapshot.H"

#include <algorithm>

namespace Foam::drlcouple
{

static std::map<std::string, regIOobject*> registeredFields(const Time& runTime)
{
    auto objects = registeredObjects(runTime);
    for (auto iter = objects.begin(); iter != objects.end();)
    {
        iter = isField(*iter->second) ? std::next(iter) : objects.erase(iter);
    }
    return objects;
}

}


std::map<std::string, Foam::regIOobject*> Foam::drlcouple::registeredObjects
(
    const objectRegistry& registry
)
{
    std::map<std::string, regIOobject*> objects;
    for (regIOobject* object : registry)
    {
        objects[object->name()] = object;

        const auto* below = isA<objectRegistry>(*object);
        if (below && below != &registry)
        {
            for (const auto& [path, inner] : registeredObjects(*below))
            {
                objects[object->name() + '/' + path] = inner;
            }
        }
    }
    return objects;
}


Foam::drlcouple::fingerprint Foam::drlcouple::takeFingerprint(const Time& runTime)
{
    fingerprint hashes;
    for (const auto& [path, field] : registeredFields(runTime))
    {
        hashes[path] = hashField(*field);
    }
    hashes["the time"] = std::hash<scalar>()(runTime.value());
    hashes["the result of a function object"] =
        std::hash<std::string>()(runTime.functionObjects().propsDict().digest().str());
    return hashes;
}


Foam::drlcouple::snapshot::snapshot(const Time& runTime)
:
    time_(runTime),
    properties_(runTime.functionObjects().propsDict())
{
    const auto fields = registeredFields(runTime);
    for (const auto& [path, field] : fields)
    {
        fields_.emplace_back(path, saveField(*field));
    }

    // A cached gradient is valid while it is newer than its field: restoring must keep that order
    const auto event = [&](const auto& saved) { return fields.at(saved.first)->eventNo(); };
    std::stable_sort
    (
        fields_.begin(),
        fields_.end(),
        [&](const auto& a, const auto& b) { return event(a) < event(b); }
    );
}


Foam::string Foam::drlcouple::snapshot::restore(Time& runTime) const
{
    static_cast<TimeState&>(runTime) = time_;
    static_cast<dictionary&>(runTime.functionObjects().propsDict()) = properties_;

    auto fields = registeredFields(runTime);
    for (const auto& [path, restoreField] : fields_)
    {
        const auto found = fields.extract(path);
        if (!found || !restoreField(*found.mapped()))
        {
            return "the field " + path + " has gone or has changed its size";
        }
    }
    if (!fields.empty())
    {
        return "the field " + fields.begin()->first + " did not exist at the start time";
    }
    return string::null;
}
