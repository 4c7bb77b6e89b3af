// The whole public API.
#pragma once

#include <shmbroker/error.hpp>
#include <shmbroker/message.hpp>
#include <shmbroker/node.hpp>
#include <shmbroker/options.hpp>
#include <shmbroker/receiver.hpp>
#include <shmbroker/result.hpp>
#include <shmbroker/sender.hpp>
#include <shmbroker/session.hpp>
#include <shmbroker/text.hpp>
