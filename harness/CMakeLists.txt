rankcheck_library(harness
  LINK rankcheck_reference rankcheck_compat nlohmann_json::nlohmann_json RapidCheck::rapidcheck)
