// SPDX-License-Identifier: GPL-3.0-or-later

#include "serverLink.H"
#include "OSspecific.H"
#include "PstreamReduceOps.H"

#include <drlcouple.h>

#include <chrono>
#include <thread>
#include <vector>

namespace Foam::drlcouple
{

static constexpr auto scalarType = std::is_same_v<scalar, double> ? DRLCOUPLE_F64 : DRLCOUPLE_F32;


//- MPI spins while it waits, which would take the cores from the learner
static void sleepingBroadcast(void* data, size_t size, void*)
{
    using namespace std::chrono;

    UPstream::Request everyoneHere;
    UPstream::barrier(UPstream::worldComm, &everyoneHere);

    const auto start = steady_clock::now();
    while (!everyoneHere.finished())
    {
        drlcouple_sleep(duration<double>(steady_clock::now() - start).count());
    }

    UPstream::broadcast(static_cast<char*>(data), size, UPstream::worldComm);
}

}


drlcouple_link* Foam::drlcouple::serverLink::link_ = nullptr;


bool Foam::drlcouple::serverLink::check(const int status)
{
    if (status < 0)
    {
        fail(drlcouple_message(link_));
    }
    return status == DRLCOUPLE_OK;
}


void Foam::drlcouple::serverLink::fail(const std::string& message)
{
    if (!UPstream::master())
    {
        // The first rank to exit aborts them all. Most errors reach the master too: let it speak.
        Foam::sleep(3);
    }

    Perr<< nl << "--> drlcouple: " << message.c_str() << nl << endl;
    drlcouple_close(link_ && UPstream::master() ? link_ : drlcouple_new(), message.c_str());
    link_ = nullptr;

    if (UPstream::parRun())
    {
        // An abort discards the output that mpiexec has not passed on yet
        std::this_thread::sleep_for(std::chrono::milliseconds(300));
    }
    UPstream::exit(1);
    std::abort();
}


bool Foam::drlcouple::serverLink::available()
{
    return returnReduceOr(UPstream::master() && !getEnv("DRLCOUPLE_SERVER").empty());
}


void Foam::drlcouple::serverLink::reportErrors(const std::function<void()>& action)
{
    const bool wasThrowing = FatalError.throwing(true);
    const bool wasThrowingIO = FatalIOError.throwing(true);

    try
    {
        action();
    }
    catch (const IOerror& err)
    {
        fail(err.ioFileName() + ": " + err.message());
    }
    catch (const error& err)
    {
        fail(err.message());
    }
    catch (const std::exception& err)
    {
        fail(err.what());
    }

    FatalError.throwing(wasThrowing);
    FatalIOError.throwing(wasThrowingIO);
}


Foam::drlcouple::serverLink::serverLink()
{
    link_ = drlcouple_new();
    if (UPstream::parRun())
    {
        check(drlcouple_share(link_, UPstream::master(), sleepingBroadcast, nullptr));
    }
}


Foam::drlcouple::serverLink::~serverLink()
{
    drlcouple_close(link_, nullptr);
    link_ = nullptr;
}


void Foam::drlcouple::serverLink::leave(const std::string& reason)
{
    drlcouple_leave(link_, reason.c_str());
    link_ = nullptr;
}


void Foam::drlcouple::serverLink::declareBox
(
    const word& name,
    const label size,
    const double low,
    const double high
)
{
    const size_t shape = size;
    check(drlcouple_box(link_, name.c_str(), 1, &shape, &low, &high, 1));
}


void Foam::drlcouple::serverLink::declareChoice
(
    const word& name,
    const label size,
    const label options
)
{
    const size_t shape = size;
    check(drlcouple_choice(link_, name.c_str(), 1, &shape, options));
}


void Foam::drlcouple::serverLink::declareNeutral(const word& name, const double value)
{
    check(drlcouple_neutral(link_, name.c_str(), &value, 1));
}


void Foam::drlcouple::serverLink::connect(const scalar interval)
{
    // No dictionary entry can follow an episode's parameter
    check(drlcouple_params(link_, nullptr, 0));
    check(drlcouple_connect(link_, nullptr, interval));
}


std::optional<Foam::drlcouple::serverLink::episode> Foam::drlcouple::serverLink::nextEpisode()
{
    if (!check(drlcouple_next_episode(link_, nullptr)))
    {
        return std::nullopt;
    }

    const drlcouple_param* output = drlcouple_find_param(link_, "output");
    return episode{output && output->text ? output->text : ""};
}


Foam::label Foam::drlcouple::serverLink::pickStart(const label count)
{
    return drlcouple_pick_start(link_, count, 0);
}


void Foam::drlcouple::serverLink::signal
(
    const word& name,
    const labelUList& shape,
    const scalarField& values
)
{
    if (UPstream::master())
    {
        const std::vector<size_t> axes(shape.begin(), shape.end());
        const int rank = shape.size();
        check(drlcouple_signal(link_, name.c_str(), scalarType, rank, axes.data(), values.cdata()));
    }
}


bool Foam::drlcouple::serverLink::exchange()
{
    return check(drlcouple_exchange(link_, DRLCOUPLE_RUNNING));
}


Foam::scalarField Foam::drlcouple::serverLink::control(const word& name, const label size)
{
    const size_t shape = size;
    scalarField values(size);
    check(drlcouple_control(link_, name.c_str(), scalarType, 1, &shape, values.data()));
    return values;
}
