#pragma once

#include <string_view>

namespace penstock {

// Marks a durable step, for crash tests. With PENSTOCK_FAILPOINT=name or name:n in its environment, the process raises
// SIGKILL on the first, or the nth, call with that `name`.
void failpoint(std::string_view name);

}  // namespace penstock
