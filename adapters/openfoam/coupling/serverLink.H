// SPDX-License-Identifier: GPL-3.0-or-later
//
// The process's one link to the server, in OpenFOAM's types. The master talks; every rank gets the
// episodes, the controls and the errors.

#ifndef drlcouple_serverLink_H
#define drlcouple_serverLink_H

#include "scalarField.H"
#include "fileName.H"

#include <functional>
#include <optional>

struct drlcouple_link;

namespace Foam::drlcouple
{

class serverLink
{
    //- Static, so that an error can be reported from anywhere
    static drlcouple_link* link_;

    //- Fatal if a call to the client failed. True unless the episode or the run is over.
    static bool check(const int status);

    [[noreturn]] static void fail(const std::string& message);

public:

    struct episode
    {
        //- The folder for this episode's fields, or empty
        std::string output;
    };

    //- Whether there is a server to talk to. Collective.
    static bool available();

    //- Run an action. If it raises a fatal error, show that, send it to the server and exit:
    //  left to itself, OpenFOAM would drop the function object and run on uncontrolled.
    static void reportErrors(const std::function<void()>& action);

    serverLink();

    serverLink(const serverLink&) = delete;

    //- Say goodbye
    ~serverLink();

    //- Say goodbye now, with the reason why this process cannot go on though nothing has failed
    void leave(const std::string& reason);

    void declareBox(const word& name, const label size, const double low, const double high);

    void declareChoice(const word& name, const label size, const label options);

    //- For a choice, the value is an index
    void declareNeutral(const word& name, const double value);

    void connect(const scalar interval);

    //- Nothing when the run is over
    std::optional<episode> nextEpisode();

    //- Which of so many start states the episode plays. The last quarter is kept for tests.
    label pickStart(const label count);

    //- Add a signal to the next exchange. Only the master's values count.
    void signal(const word& name, const labelUList& shape, const scalarField& values);

    //- Send the signals and wait. False when the episode is over.
    bool exchange();

    scalarField control(const word& name, const label size);
};

}

#endif
