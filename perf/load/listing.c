#include "perf/load/listing.h"

#include "common/clock.h"
#include "proto/client.pb-c.h"
#include "proto/cursor.h"

static void on_listed(void *context, const struct rpc_result *result)
{
    struct listing *listing = context;
    struct run *run = listing->run;
    run_response(run, result, "client", "getApplications");
    if (result->status < 0)
        return;
    tally_time_since(run->tally, LATENCY_LISTING, listing->sent_ns);
    /* Decoding the reports would hold up the calls that are being timed. */
    struct cursor reports = cursor_over(result->raw);
    for (struct cursor_field report; cursor_next_field(&reports, &report);)
        run->tally->counts[COUNT_LISTED]++;
    listing->sent_ns = 0;
    listing_start(listing);
}

void listing_start(struct listing *listing)
{
    Pb__GetApplicationsRequest request = PB__GET_APPLICATIONS_REQUEST__INIT;
    if (!listing->run->phase->listing || listing->sent_ns)
        return;
    listing->sent_ns = clock_monotonic_ns();
    run_call(listing->run, listing->client, "getApplications", &request.base, NULL, on_listed, listing);
}

int64_t listing_count_accepted(struct listing *listing)
{
    AUTO_ARENA struct arena arena = {0};
    Pb__GetApplicationsRequest request = PB__GET_APPLICATIONS_REQUEST__INIT;
    request.application_states = (Pb__YarnApplicationState[]){PB__YARN_APPLICATION_STATE__ACCEPTED};
    request.n_application_states = 1;
    const Pb__GetApplicationsResponse *reply =
        run_call_wait(listing->run, listing->client, "client", "getApplications", &request.base,
                      &pb__get_applications_response__descriptor, &arena);
    int64_t count = 0;
    for (size_t i = 0; reply && i < reply->n_applications; i++) {
        const Pb__ApplicationResourceUsageReport *usage = reply->applications[i]->app_resource_usage;
        count += !usage || usage->num_used_containers <= 0;
    }
    return count;
}
