import java.util.EnumSet;
import java.util.HashMap;
import java.util.Map;
import java.util.concurrent.Executors;
import java.util.concurrent.TimeUnit;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.crypto.CryptoProtocolVersion;
import org.apache.hadoop.fs.CreateFlag;
import org.apache.hadoop.fs.permission.FsPermission;
import org.apache.hadoop.hdfs.HdfsConfiguration;
import org.apache.hadoop.hdfs.protocol.DatanodeID;
import org.apache.hadoop.hdfs.protocol.LocatedBlock;
import org.apache.hadoop.hdfs.security.token.block.ExportedBlockKeys;
import org.apache.hadoop.hdfs.server.datanode.DataStorage;
import org.apache.hadoop.hdfs.server.namenode.EditLogFileOutputStream;
import org.apache.hadoop.hdfs.server.namenode.NameNode;
import org.apache.hadoop.hdfs.server.protocol.*;
import org.apache.hadoop.io.EnumSetWritable;
import org.apache.hadoop.metrics2.lib.DefaultMetricsSystem;
import org.apache.hadoop.util.VersionInfo;

/**
 * Usage: FilledNameNode DISK FOLDERS FILES. A real NameNode on loopback, with that many folders under /data and that
 * many files in each. A file has one block, on three of 200 DataNodes that only register, report and heartbeat.
 * It prints its port when it is ready, and runs until its input ends.
 */
public final class FilledNameNode {
  private static final int DATA_NODES = 200;
  private static final String CLIENT = "filler";

  private final NamenodeProtocols calls;
  private final NamespaceInfo namespace;
  private final Map<String, DatanodeRegistration> nodes = new HashMap<>();

  private FilledNameNode(NamenodeProtocols calls) throws Exception {
    this.calls = calls;
    namespace = calls.versionRequest();
  }

  public static void main(String[] args) throws Exception {
    Thread.currentThread().setUncaughtExceptionHandler((thread, error) -> {
      error.printStackTrace();
      Runtime.getRuntime().halt(1); // The NameNode's threads would keep it running.
    });
    Configuration conf = new HdfsConfiguration();
    conf.set("fs.defaultFS", "hdfs://127.0.0.1:0");
    conf.set("dfs.namenode.http-address", "127.0.0.1:0");
    conf.set("dfs.namenode.name.dir", "file://" + args[0]);
    conf.setBoolean("dfs.namenode.datanode.registration.ip-hostname-check", false);
    conf.setBoolean("dfs.namenode.edits.asynclogging", false);
    conf.setBoolean("dfs.namenode.redundancy.considerLoad", false);
    conf.setInt("dfs.namenode.file.close.num-committed-allowed", 1); // So no file waits for its reports.
    EditLogFileOutputStream.setShouldSkipFsyncForTesting(true);
    DefaultMetricsSystem.setMiniClusterMode(true); // Formatting has registered the same metrics.
    NameNode.format(conf);
    NameNode nameNode = NameNode.createNameNode(new String[0], conf);

    FilledNameNode filler = new FilledNameNode(nameNode.getRpcServer());
    filler.register();
    filler.heartbeat();
    Executors.newScheduledThreadPool(1).scheduleAtFixedRate(filler::heartbeat, 3, 3, TimeUnit.SECONDS);
    for (int folder = 0; folder < Integer.parseInt(args[1]); folder++) {
      for (int file = 0; file < Integer.parseInt(args[2]); file++) {
        filler.write(String.format("/data/day=%04d/part-%05d.txt", folder, file));
      }
    }
    nameNode.getNamesystem().getBlockManager().flushBlockOps();
    System.out.println(nameNode.getNameNodeAddress().getPort());
    System.in.readAllBytes();
    Runtime.getRuntime().halt(0);
  }

  private void register() throws Exception {
    for (int number = 1; number <= DATA_NODES; number++) {
      String uuid = java.util.UUID.randomUUID().toString();
      var id = new DatanodeID("127.0.1." + number, "node" + number + ".test", uuid, 9866, 9864, 0, 9867);
      var node = new DatanodeRegistration(id, new DataStorage(namespace), new ExportedBlockKeys(), VersionInfo.getVersion());
      nodes.put(uuid, calls.registerDatanode(node));
    }
  }

  private void heartbeat() {
    long room = 1L << 45;
    for (DatanodeRegistration node : nodes.values()) {
      StorageReport[] disks = {new StorageReport(diskOf(node), false, room, 0, room, 0, 0)};
      try {
        calls.sendHeartbeat(node, disks, 0, 0, 0, 0, 0, null, false, SlowPeerReports.EMPTY_REPORT, SlowDiskReports.EMPTY_REPORT);
      } catch (java.io.IOException error) {
        throw new java.io.UncheckedIOException(error);
      }
    }
  }

  private void write(String path) throws Exception {
    var flags = new EnumSetWritable<>(EnumSet.of(CreateFlag.CREATE));
    var versions = CryptoProtocolVersion.supported();
    long id = calls.create(path, FsPermission.getFileDefault(), CLIENT, flags, true, (short) 3, 1 << 27, versions, null, null).getFileId();
    LocatedBlock block = calls.addBlock(path, CLIENT, null, null, id, null, null);
    block.getBlock().setNumBytes(1 << 26);
    var status = ReceivedDeletedBlockInfo.BlockStatus.RECEIVED_BLOCK;
    ReceivedDeletedBlockInfo[] received = {new ReceivedDeletedBlockInfo(block.getBlock().getLocalBlock(), status, null)};
    for (var location : block.getLocations()) {
      DatanodeRegistration node = nodes.get(location.getDatanodeUuid());
      StorageReceivedDeletedBlocks[] report = {new StorageReceivedDeletedBlocks(diskOf(node), received)};
      calls.blockReceivedAndDeleted(node, namespace.getBlockPoolID(), report);
    }
    calls.complete(path, CLIENT, block.getBlock(), id);
  }

  private static DatanodeStorage diskOf(DatanodeRegistration node) {
    return new DatanodeStorage("DS-" + node.getDatanodeUuid());
  }
}
