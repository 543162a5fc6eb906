rankcheck_library(harness plain
  LINK rankcheck_oracle RapidCheck::rapidcheck $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
target_link_libraries(rankcheck_harness PRIVATE pugixml::pugixml)
