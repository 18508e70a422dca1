"""The messages of the NameNode's client protocol."""

from raddle.hadoop.messages import common
from raddle.hadoop.schema import Schema

hdfs = Schema(
    "hdfs",
    """
ExtendedBlock: 4 num_bytes uint64
DatanodeID: 1 ip_addr string, 2 host_name string
DatanodeInfo: 1 id DatanodeID, 8 location string
LocatedBlock: 1 b ExtendedBlock, 2 offset uint64, 3 locs []bytes, 9 block_indices bytes
ECSchema: 2 data_units uint32
ErasureCodingPolicy: 2 schema ECSchema, 3 cell_size uint32, 4 id uint32
LocatedBlocks: 2 blocks []LocatedBlock, 7 ec_policy ErasureCodingPolicy
FsPermission: 1 perm uint32
enum CryptoProtocolVersion: ENCRYPTION_ZONES=2
enum FileType: IS_DIR=1, IS_FILE=2, IS_SYMLINK=3
HdfsFileStatus: 1 file_type FileType, 2 path bytes, 3 length uint64, 4 permission FsPermission,
    5 owner string, 7 modification_time uint64, 12 locations LocatedBlocks
DirectoryListing: 1 partial_listing []HdfsFileStatus, 2 remaining_entries uint32

GetListingRequest: 1 src string, 2 start_after bytes, 3 need_location bool
GetListingResponse: 1 dir_list DirectoryListing
GetFileInfoRequest: 1 src string
GetFileInfoResponse: 1 fs HdfsFileStatus
MkdirsRequest: 1 src string, 2 masked FsPermission, 3 create_parent bool, 4 unmasked FsPermission
MkdirsResponse:
FsServerDefaults: 1 block_size uint64, 4 replication uint32
GetServerDefaultsRequest:
GetServerDefaultsResponse: 1 server_defaults FsServerDefaults
CreateRequest: 1 src string, 2 masked FsPermission, 3 client_name string, 4 create_flag uint32,
    5 create_parent bool, 6 replication uint32, 7 block_size uint64,
    8 crypto_protocol_version []CryptoProtocolVersion, 9 unmasked FsPermission
CreateResponse:
CompleteRequest: 1 src string, 2 client_name string
CompleteResponse:
SetPermissionRequest: 1 src string, 2 permission FsPermission
SetPermissionResponse:
SetTimesRequest: 1 src string, 2 mtime uint64, 3 atime uint64
SetTimesResponse:
Rename2Request: 1 src string, 2 dst string, 3 overwrite_dest bool
Rename2Response:
DeleteRequest: 1 src string, 2 recursive bool
DeleteResponse:
GetDelegationTokenRequest: 1 renewer string
GetDelegationTokenResponse: 1 token Token
RenewDelegationTokenRequest: 1 token Token
RenewDelegationTokenResponse: 1 new_expiry_time uint64
""",
    common,
)
