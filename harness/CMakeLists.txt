rankcheck_library(harness
  LINK rankcheck_reference rankcheck_compat RapidCheck::rapidcheck
       $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
