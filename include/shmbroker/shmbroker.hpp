// The whole public API.
#pragma once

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
