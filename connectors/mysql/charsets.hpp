#pragma once

#include "connectors/mysql/session.hpp"
#include "schema/values/charset.hpp"

namespace penstock::mysql {

// Returns converters that use the source's own mappings, each read on first use. The result uses `source`, so it must
// not outlive the session or be called from another thread.
charset_source create_charset_source(session& source);

}  // namespace penstock::mysql
