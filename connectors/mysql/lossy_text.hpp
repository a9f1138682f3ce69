#pragma once

#include "connectors/mysql/session.hpp"
#include "schema/model/source_table.hpp"

namespace penstock::mysql {

// SHOW CREATE TABLE prints '?' for a character outside the Basic Multilingual Plane, such as an emoji. Reads the real
// text of each ENUM or SET value and default that contains '?', without writing to the binlog. Throws
// precondition_error if an ENUM or SET value cannot be read.
void restore_lossy_text(session& source, source_table& table);

}  // namespace penstock::mysql
