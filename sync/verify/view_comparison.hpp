#pragma once

#include "sync/verify/table_comparison.hpp"

namespace penstock {

// Compares the view's rows on both servers as multisets of text. While streaming, a difference is reported only for a
// pass during which the source's binlog position did not change.
void compare_view(comparison_context& context, const view_record& view, comparison& result);

}  // namespace penstock
