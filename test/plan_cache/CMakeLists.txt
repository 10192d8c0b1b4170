saker_test(plan_cache LINK saker_runtime saker_cpu)
