// The whole SDK. The kits have headers of their own, and config_file.hpp is for those who write one.
//
// What holds for every call, unless its comment or its class's says more:
//   Blocking  It blocks only if it says that it waits. A `try_` twin waits for a peer up to its time-out.
//   Failure   It throws Error, or std::bad_alloc if the heap is full. Any call that is not noexcept throws
//             Errc::closed on an object that was closed, moved from or never opened, Errc::forked in a forked
//             child, and Errc::invalid_argument for a bad argument. One that needs the session can throw
//             Errc::daemon_lost, Errc::purged, Errc::corrupt or Errc::system.
//   Threads   An object belongs to one thread at a time. Session, Node and free functions are thread-safe.
#pragma once

#include <shmbroker/array.hpp>
#include <shmbroker/error.hpp>
#include <shmbroker/message.hpp>
#include <shmbroker/message_resource.hpp>
#include <shmbroker/node.hpp>
#include <shmbroker/options.hpp>
#include <shmbroker/poller.hpp>
#include <shmbroker/receiver.hpp>
#include <shmbroker/region.hpp>
#include <shmbroker/result.hpp>
#include <shmbroker/sender.hpp>
#include <shmbroker/session.hpp>
#include <shmbroker/text.hpp>
#include <shmbroker/typed.hpp>
#include <shmbroker/wait_check.hpp>
