#pragma once

#include <cstdint>

#include "sync/load/load.hpp"
#include "sync/runtime/apply_session.hpp"

// Applies the changes that were logged while a load copied its tables.
namespace penstock {

// Replays the backlog, in transactions of a few megabytes, until it is short. The tables end at a source commit,
// because the last transaction takes everything that was committed.
void replay_backlog(apply_session& session, const load& active_load);

// Replays the whole backlog in the session's open transaction. Returns the drift, in rows.
std::uint64_t replay_remaining_backlog(apply_session& session, const load& active_load);

}  // namespace penstock
