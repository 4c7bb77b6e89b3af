// What `--plant NAME` makes happen once, to show that the torture can fail. CMakeLists.txt has the words that
// each must be reported with.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <utility>

namespace torture {

enum class Plant : std::uint8_t {
  none,

  // A worker or the torturer imitates a fault of the product.
  drop,              // a relay does not send a message that it records as sent
  duplicate,         // a relay sends a message twice
  reorder,           // a producer sends a batch backwards
  redeliveries,      // a relay records one redelivery too many
  uncounted_loss,    // a consumer dies owing a message that the daemon cannot know of
  count_too_high,    // a consumer dies holding a message that it has recorded as released
  broadcast_gap,     // a relay does not broadcast a message that it records as broadcast
  missed,            // a monitor records one missed message too many
  wrong_reply,       // a server answers with another message
  block_twice,       // a producer records the return of a block twice
  block_unreported,  // a producer does not record the return of a block
  damage,            // a producer flips a bit of a payload
  leak,              // the torturer leaves a message in a channel that nobody reads

  // A consumer is killed while all that it has of a received message is a share, or the parts of a split.
  // These two are no faults, so the audit must pass.
  death_with_share,
  death_with_parts,
};

constexpr std::array<std::pair<std::string_view, Plant>, 16> plant_names{{
    {"none", Plant::none},
    {"drop", Plant::drop},
    {"duplicate", Plant::duplicate},
    {"reorder", Plant::reorder},
    {"redeliveries", Plant::redeliveries},
    {"uncounted-loss", Plant::uncounted_loss},
    {"count-too-high", Plant::count_too_high},
    {"broadcast-gap", Plant::broadcast_gap},
    {"missed", Plant::missed},
    {"wrong-reply", Plant::wrong_reply},
    {"block-twice", Plant::block_twice},
    {"block-unreported", Plant::block_unreported},
    {"damage", Plant::damage},
    {"leak", Plant::leak},
    {"death-with-share", Plant::death_with_share},
    {"death-with-parts", Plant::death_with_parts},
}};

}  // namespace torture
