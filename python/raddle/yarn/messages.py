"""The messages of YARN's three protocols: for clients, for masters, and of node managers."""

from raddle.hadoop.messages import common
from raddle.hadoop.schema import Schema

pb = Schema(
    "yarn",
    """
ApplicationId: 1 id int32, 2 cluster_timestamp int64
ApplicationAttemptId: 1 application_id ApplicationId, 2 attempt_id int32
ContainerId: 2 app_attempt_id ApplicationAttemptId, 3 id int64
NodeId: 1 host string, 2 port int32
Priority: 1 priority int32
ResourceInformation: 1 key string, 2 value int64, 3 units string
Resource: 1 memory int64, 2 virtual_cores int32, 3 resource_value_map []ResourceInformation

enum NodeState: NS_NEW=1, NS_RUNNING=2, NS_UNHEALTHY=3, NS_DECOMMISSIONED=4, NS_LOST=5, NS_REBOOTED=6,
    NS_DECOMMISSIONING=7, NS_SHUTDOWN=8
NodeAttributeKey: 1 attribute_prefix string=rm.yarn.io, 2 attribute_name string
NodeAttribute: 1 attribute_key NodeAttributeKey, 3 attribute_value string
NodeReport: 1 node_id NodeId, 2 http_address string, 3 rack_name string, 4 used Resource,
    5 capability Resource, 7 node_state NodeState, 8 health_report string, 10 node_labels []string,
    13 decommissioning_timeout uint32, 15 node_attributes []NodeAttribute
GetClusterNodesRequest:
GetClusterNodesResponse: 1 node_reports []NodeReport
QueueInfo: 8 accessible_node_labels []string, 9 default_node_label_expression string, 17 scheduler_type string
NodeLabel: 1 name string, 2 is_exclusive bool=true
GetClusterNodeLabelsRequest:
GetClusterNodeLabelsResponse: 2 node_labels []NodeLabel
GetQueueInfoRequest: 1 queue_name string
GetQueueInfoResponse: 1 queue_info QueueInfo

enum YarnApplicationState: NEW=1, NEW_SAVING=2, SUBMITTED=3, ACCEPTED=4, RUNNING=5, FINISHED=6, FAILED=7,
    KILLED=8
enum FinalApplicationStatus: APP_UNDEFINED=0, APP_SUCCEEDED=1, APP_FAILED=2, APP_KILLED=3, APP_ENDED=4
ApplicationSubmissionContext: 1 application_id ApplicationId, 2 application_name string=N/A,
    3 queue string=default, 5 am_container_spec ContainerLaunchContext, 7 unmanaged_am bool,
    8 max_app_attempts int32, 9 resource Resource, 10 application_type string=YARN,
    11 keep_containers_across_application_attempts bool, 12 application_tags []string,
    13 attempt_failures_validity_interval int64=-1, 17 am_container_resource_request []ResourceRequest
enum LogAggregationStatus: LOG_DISABLED=1, LOG_NOT_START=2, LOG_RUNNING=3, LOG_SUCCEEDED=4, LOG_FAILED=5,
    LOG_TIME_OUT=6, LOG_RUNNING_WITH_FAILURE=7
ApplicationResourceUsageReport: 1 num_used_containers int32, 3 used_resources Resource
ApplicationReport: 1 application_id ApplicationId, 2 user string, 3 queue string, 4 name string,
    8 yarn_application_state YarnApplicationState, 9 tracking_url string, 10 diagnostics string=N/A,
    11 start_time int64, 12 finish_time int64, 13 final_application_status FinalApplicationStatus,
    14 app_resource_usage ApplicationResourceUsageReport,
    16 current_application_attempt_id ApplicationAttemptId, 17 progress float, 19 am_rm_token Token,
    20 application_tags []string, 21 log_aggregation_status LogAggregationStatus
enum YarnApplicationAttemptState: APP_ATTEMPT_LAUNCHED=6, APP_ATTEMPT_RUNNING=8, APP_ATTEMPT_FINISHING=9
ApplicationAttemptReport: 2 host string, 6 yarn_application_attempt_state YarnApplicationAttemptState,
    7 am_container_id ContainerId
ContainerReport: 1 container_id ContainerId, 2 resource Resource, 3 node_id NodeId,
    11 node_http_address string
GetNewApplicationRequest:
GetNewApplicationResponse: 1 application_id ApplicationId, 2 maximum_capability Resource
SubmitApplicationRequest: 1 application_submission_context ApplicationSubmissionContext
SubmitApplicationResponse:
GetApplicationReportRequest: 1 application_id ApplicationId
GetApplicationReportResponse: 1 application_report ApplicationReport
GetApplicationAttemptReportRequest: 1 application_attempt_id ApplicationAttemptId
GetApplicationAttemptReportResponse: 1 application_attempt_report ApplicationAttemptReport
GetApplicationAttemptsRequest: 1 application_id ApplicationId
GetApplicationAttemptsResponse: 1 application_attempts []ApplicationAttemptReport
enum ApplicationsRequestScope: ALL=0, VIEWABLE=1
GetApplicationsRequest: 1 application_types []string, 2 application_states []YarnApplicationState,
    4 queues []string, 10 applicationTags []string, 11 scope ApplicationsRequestScope
GetApplicationsResponse: 1 applications []ApplicationReport
KillApplicationRequest: 1 application_id ApplicationId, 2 diagnostics string
KillApplicationResponse: 1 is_kill_completed bool
GetDelegationTokenRequest: 1 renewer string
GetDelegationTokenResponse: 1 token Token
GetContainersRequest: 1 application_attempt_id ApplicationAttemptId
GetContainersResponse: 1 containers []ContainerReport

enum TargetType: NODE_ATTRIBUTE=1, ALLOCATION_TAG=2
enum NodeAttributeOpCode: NO_OP=1, EQ=2, NE=3
enum CompositeType: AND=1, OR=2
PlacementConstraintTarget: 1 target_type TargetType, 2 target_key string, 3 target_values []string
SimplePlacementConstraint: 1 scope string, 2 target_expressions []PlacementConstraintTarget,
    3 min_cardinality int32, 4 max_cardinality int32, 5 attribute_op_code NodeAttributeOpCode
CompositePlacementConstraint: 1 composite_type CompositeType, 2 child_constraints []PlacementConstraint
PlacementConstraint: 1 simple_constraint SimplePlacementConstraint,
    2 composite_constraint CompositePlacementConstraint

enum ExecutionType: GUARANTEED=1, OPPORTUNISTIC=2
enum RejectionReason: RRP_COULD_NOT_PLACE_ON_NODE=1, RRP_COULD_NOT_SCHEDULE_ON_NODE=2
enum SchedulerResourceTypes: MEMORY=0, CPU=1
ExecutionTypeRequest: 1 execution_type ExecutionType=1
ResourceRequest: 1 priority Priority, 2 resource_name string, 3 capability Resource, 4 num_containers int32,
    5 relax_locality bool=true, 6 node_label_expression string, 7 execution_type_request ExecutionTypeRequest,
    8 allocation_request_id int64=-1
ResourceSizing: 1 num_allocations int32, 2 resources Resource
SchedulingRequest: 1 allocation_request_id int64, 2 priority Priority, 3 execution_type ExecutionTypeRequest,
    4 allocation_tags []string, 5 resource_sizing ResourceSizing, 6 placement_constraint PlacementConstraint
RejectedSchedulingRequest: 1 reason RejectionReason, 2 request SchedulingRequest
ResourceBlacklistRequest: 1 blacklist_additions []string, 2 blacklist_removals []string
Container: 1 id ContainerId, 2 node_id NodeId, 3 node_http_address string, 4 resource Resource,
    6 container_token Token, 8 allocation_request_id int64=-1
enum ContainerState: C_COMPLETE=3
enum ContainerSubState: CSS_RUNNING=2, CSS_SCHEDULED=1
ContainerStatus: 1 container_id ContainerId, 2 state ContainerState, 3 diagnostics string=N/A,
    4 exit_status int32=-1000, 8 container_sub_state ContainerSubState
NMToken: 1 node_id NodeId, 2 token Token
PreemptionContainer: 1 id ContainerId
StrictPreemptionContract: 1 container []PreemptionContainer
PreemptionContract: 2 container []PreemptionContainer
PreemptionMessage: 1 strict_contract StrictPreemptionContract, 2 contract PreemptionContract
RegisterApplicationMasterRequest: 1 host string, 2 rpc_port int32, 3 tracking_url string
RegisterApplicationMasterResponse: 1 maximum_capability Resource,
    4 containers_from_previous_attempts []Container, 5 queue string,
    6 nm_tokens_from_previous_attempts []NMToken, 7 scheduler_resource_types []SchedulerResourceTypes
AllocateRequest: 1 ask []ResourceRequest, 2 release []ContainerId,
    3 blacklist_request ResourceBlacklistRequest, 4 response_id int32, 5 progress float,
    10 scheduling_requests []SchedulingRequest, 11 tracking_url string
AllocateResponse: 2 response_id int32, 3 allocated_containers []Container,
    4 completed_container_statuses []ContainerStatus, 5 limit Resource, 6 updated_nodes []NodeReport,
    8 preempt PreemptionMessage, 9 nm_tokens []NMToken, 12 am_rm_token Token,
    17 containers_from_previous_attempts []Container,
    18 rejected_scheduling_requests []RejectedSchedulingRequest
FinishApplicationMasterRequest: 1 diagnostics string, 2 tracking_url string,
    3 final_application_status FinalApplicationStatus
FinishApplicationMasterResponse: 1 is_unregistered bool

enum LocalResourceType: ARCHIVE=1, FILE=2
enum LocalResourceVisibility: APPLICATION=3
enum SignalContainerCommand: OUTPUT_THREAD_DUMP=1, GRACEFUL_SHUTDOWN=2, FORCEFUL_SHUTDOWN=3
URL: 1 scheme string, 2 host string, 3 port int32, 4 file string
LocalResource: 1 resource URL, 2 size int64, 3 timestamp int64, 4 type LocalResourceType,
    5 visibility LocalResourceVisibility
StringLocalResourceMap: 1 key string, 2 value LocalResource
enum ApplicationAccessType: APPACCESS_VIEW_APP=1
ApplicationACLMap: 1 access_type ApplicationAccessType, 2 acl string=" "
ContainerLaunchContext: 1 local_resources []StringLocalResourceMap, 2 tokens bytes, 5 command []string,
    6 application_acls []ApplicationACLMap
SerializedException: 1 message string, 3 class_name string
ContainerExceptionMap: 1 container_id ContainerId, 2 exception SerializedException
StartContainerRequest: 1 container_launch_context ContainerLaunchContext, 2 container_token Token
StartContainersRequest: 1 start_container_request []StartContainerRequest
StartContainersResponse: 3 failed_requests []ContainerExceptionMap
StopContainersRequest: 1 container_id []ContainerId
StopContainersResponse: 2 failed_requests []ContainerExceptionMap
GetContainerStatusesRequest: 1 container_id []ContainerId
GetContainerStatusesResponse: 1 status []ContainerStatus
SignalContainerRequest: 1 container_id ContainerId, 2 command SignalContainerCommand
SignalContainerResponse:
""",
    common,
)
