// Who is where, and which of them this process is.
#include <charconv>
#include <cstdlib>

#include <shmbroker/text.hpp>

#include "timeframe/core/settings.hpp"

namespace shmbroker::timeframe {
namespace {

/// mpirun comes first: inside a Slurm job, its processes also inherit the variables of the batch script.
constexpr std::array<std::array<const char*, 2>, 3> launchers{
    {{"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
     {"PMI_RANK", "PMI_SIZE"},
     {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS"}}};

std::optional<std::size_t> number_in(const char* variable) {
  const char* value = std::getenv(variable);  // NOLINT(concurrency-mt-unsafe): it only reads
  if (value == nullptr) return std::nullopt;
  const std::string_view text = value;
  std::size_t number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error != std::errc() || end != text.end())
    throw Error(Errc::invalid_argument,
                std::string(variable) + " is " + quote(text) + ", which is no number");
  return number;
}

}  // namespace

const detail::Member& detail::Settings::at(Place place) const {
  if (place.role == Role::sampler) {
    if (!sampler || place.index != 0)
      throw Error(Errc::invalid_argument, sampler ? "a topology has one sampler; leave the index out"
                                                  : "the topology has no sampler; add the key \"sampler\"");
    return sampler->ids;
  }
  const std::vector<Member>& members = place.role == Role::sender ? senders : builders;
  if (place.index >= members.size()) {
    throw Error(Errc::invalid_argument, std::string("the topology has no ") +
                                            (place.role == Role::sender ? "sender " : "builder ") +
                                            std::to_string(place.index) + "; give an index from 0 to " +
                                            std::to_string(members.size() - 1));
  }
  return members[place.index];
}

std::size_t Topology::count(Role role) const {
  if (role == Role::sampler) return settings_->sampler ? 1 : 0;
  return (role == Role::sender ? settings_->senders : settings_->builders).size();
}

std::size_t Topology::ranks() const {
  return count(Role::sampler) + count(Role::sender) + count(Role::builder);
}

Place Topology::place_of(std::size_t rank) const {
  std::size_t index = rank;
  for (const Role role : {Role::sampler, Role::sender, Role::builder}) {
    if (index < count(role)) return {role, index};
    index -= count(role);
  }
  throw Error(Errc::invalid_argument, "the topology has no rank " + std::to_string(rank) + "; start " +
                                          std::to_string(ranks()) + " processes");
}

std::optional<Place> Topology::launched_place() const {
  for (const auto& [rank_variable, size_variable] : launchers) {
    const std::optional<std::size_t> rank = number_in(rank_variable);
    if (!rank) continue;
    if (const std::size_t size = number_in(size_variable).value_or(ranks()); size != ranks()) {
      throw Error(Errc::conflict, "the launcher has started " + std::to_string(size) +
                                      " processes, and the topology has " + std::to_string(ranks()) +
                                      "; give it -n " + std::to_string(ranks()));
    }
    return place_of(*rank);
  }
  return std::nullopt;
}

std::string Topology::host_of(Place place) const { return settings_->at(place).host; }
std::string Topology::session() const { return settings_->session; }
std::optional<std::uint64_t> Topology::session_size() const { return settings_->session_size; }
std::string Topology::channel() const { return settings_->channel; }

std::size_t Topology::part_size() const {
  return settings_->sampler.value_or(detail::SamplerSettings()).part_size;
}

}  // namespace shmbroker::timeframe
