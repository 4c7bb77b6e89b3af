// Opens a channel's end as the configuration says.
#pragma once

#include "client/base/impls.hpp"
#include "client/network/membership.hpp"

namespace shmbroker::detail {

std::unique_ptr<SenderImpl> open_sender(const std::shared_ptr<Membership>& session, std::string_view channel,
                                        const Given<ChannelOptions>& given);
std::unique_ptr<ReceiverImpl> open_receiver(const std::shared_ptr<Membership>& session,
                                            std::string_view channel, const Given<ChannelOptions>& given);

}  // namespace shmbroker::detail
