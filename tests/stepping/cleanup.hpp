// A stage is killed, and one of its peers closes, opens or dies between two turns of the daemon's cleanup.
//
// The cleanup takes several turns, because the session has more slots than the daemon examines in one, and
// the stage has received messages from three channels. These are the channels, with the numbers of their
// messages:
//
//     channel   kind            from       at the time of the kill
//     jobs      redelivering    producer   the worker holds 1; the stage holds 2 and 3, and has 4 queued
//     events    queue           the test   the stage holds 11, is forwarding 12, and has 13 queued
//     news      broadcast       the test   the stage and the subscriber each hold 21, and have 22 queued
//     results   as given        the stage  the consumer holds 31, and has 32 queued
//
// The stage dies when it has written the handle of 12 to the link of "results", and not yet the stamp that
// commits the send.
#pragma once

#include "sweep.hpp"

namespace stepping {

struct Peers {
  Puppet producer;
  Puppet worker;
  Puppet subscriber;
  Puppet consumer;
  Puppet newcomer;  // it has joined the session, and has opened no channel
};

/// What a peer does while the daemon is held. It may start an act of the newcomer that waits for the daemon.
using Event = void (*)(Peers&);

/// Lets the event happen at one gap between turns after another, from before the daemon knows of the death
/// until the stage is gone, each time in a fresh session. Lists the outcomes as sweep() does.
///
/// An outcome reads like "delivered 2 3, lost 1, redelivered 2": the numbers that the living can then still
/// receive, and the session's two counts. It is "two owners" if the source of the events was given a buffer
/// that it still held. Any other breach throws.
Outcomes sweep_cleanup(Way results, Event event);

}  // namespace stepping
