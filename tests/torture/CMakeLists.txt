add_executable(torture
  audit.cpp block_audit.cpp broadcast_audit.cpp call_audit.cpp crew.cpp debt_audit.cpp inspector.cpp ledger.cpp
  main.cpp producer.cpp queue_audit.cpp receivers.cpp replay.cpp run_cast.cpp run_torture.cpp torturer.cpp worker.cpp)
target_link_libraries(torture PRIVATE test_support shmbroker_proto)
add_dependencies(torture keeper shmbrokerd shmctl)

set(length --kills 400 --daemon-kills 40)
if(SHMBROKER_SANITIZE)
  set(length --kills 100 --daemon-kills 10)
endif()
foreach(link ring zeromq)
  add_test(NAME "a short torture on the ${link} link" COMMAND torture --link ${link} ${length})
  add_test(NAME "a short torture of runs on the ${link} link" COMMAND torture --cast runs --link ${link} ${length})
endforeach()

# The test passes if the torture fails with those words. It prints "torture:" only when it fails.
function(torture_must_fail name plant words)
  add_test(NAME "${name}" COMMAND torture --kills 0 --plant ${plant})
  set_tests_properties("${name}" PROPERTIES PASS_REGULAR_EXPRESSION "${words}")
endfunction()

function(torture_must_find what plant words)
  torture_must_fail("the torture finds ${what}" ${plant} "fault: [^\n]*${words}.*torture: ")
endfunction()

torture_must_find("a silent drop" drop "never arrived on relayed")
torture_must_find("a duplicate" duplicate "came twice on relayed")
torture_must_find("messages out of order" reorder "came out of order on raw")
torture_must_find("a wrong number of redeliveries" redeliveries "the wrong number of redeliveries")
torture_must_find("an uncounted loss" uncounted-loss "counts too few messages as lost on relayed")
torture_must_find("a count that is too high" count-too-high "counts too many messages as lost on relayed")
torture_must_find("a gap in a broadcast" broadcast-gap "a gap in a broadcast")
torture_must_find("a wrong count of missed messages" missed "missed.. does not balance")
torture_must_find("a reply to the wrong request" wrong-reply "a reply went to the wrong request")
torture_must_find("a block that is reported twice" block-twice "was reported to producer [0-9]+ when it was not out")
torture_must_find("a block that is never reported" block-unreported "was never reported")
torture_must_find("a damaged payload" damage "the payload is damaged")
foreach(plant drop reorder broadcast-gap)
  add_test(NAME "the torture finds a ${plant} in runs" COMMAND torture --cast runs --kills 0 --plant ${plant})
  set_tests_properties("the torture finds a ${plant} in runs" PROPERTIES
    PASS_REGULAR_EXPRESSION "(never arrived|on the wrong side of a mark|a gap in the calibrations).*")
endforeach()
torture_must_fail("the torture finds a leak" leak "torture: memory leaked")

foreach(remains share parts)
  add_test(NAME "the torture counts a message that lives on as its ${remains}"
    COMMAND torture --kills 0 --plant death-with-${remains})
endforeach()
