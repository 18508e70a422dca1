package raddle;

import java.io.IOException;
import java.net.InetSocketAddress;
import java.net.Socket;
import java.nio.channels.SocketChannel;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.hadoop.conf.Configurable;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.FileUtil;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.permission.FsPermission;
import org.apache.hadoop.hdfs.HdfsConfiguration;
import org.apache.hadoop.hdfs.protocol.HdfsConstants.DatanodeReportType;
import org.apache.hadoop.hdfs.server.blockmanagement.DatanodeStorageInfo;
import org.apache.hadoop.hdfs.server.datanode.DataNode;
import org.apache.hadoop.hdfs.server.namenode.NameNode;
import org.apache.hadoop.net.StandardSocketFactory;

/** A NameNode, or an active and a standby one, and a DataNode on each host. */
public final class Hdfs {
  /** Connects from the DataNode's own address, which is how the NameNode learns it. */
  public static final class OwnAddress extends StandardSocketFactory implements Configurable {
    private Configuration conf;

    @Override
    public Socket createSocket() throws IOException {
      return SocketChannel.open().bind(new InetSocketAddress(conf.get("dfs.datanode.hostname"), 0)).socket();
    }

    @Override
    public void setConf(Configuration conf) {
      this.conf = conf;
    }

    @Override
    public Configuration getConf() {
      return conf;
    }

    // Hadoop shares connections between equal factories.
    @Override
    public boolean equals(Object other) {
      return this == other;
    }

    @Override
    public int hashCode() {
      return System.identityHashCode(this);
    }
  }

  private final Configuration conf;
  private final List<NameNode> nameNodes = new ArrayList<>();
  private int activeIndex;

  Hdfs(Configuration conf) {
    this.conf = conf;
  }

  void start(List<String> hosts) throws Exception {
    startNameNodes();
    for (String host : hosts) {
      DataNode.createDataNode(new String[0], dataNodeConf(host));
    }
    awaitDataNodes(hosts.size());
    FileSystem files = FileSystem.get(conf);
    for (String shared : List.of("/tmp", "/user")) {
      FileSystem.mkdirs(files, new Path(shared), new FsPermission((short) 01777));
    }
  }

  /** Makes the folders that an administrator would, and waits for the DataNodes. */
  void makeHomes(int dataNodes, List<String> users) throws Exception {
    awaitDataNodes(dataNodes);
    FileSystem files = FileSystem.get(conf);
    Path logs = new Path(conf.get("yarn.nodemanager.remote-app-log-dir"));
    for (Path shared : List.of(new Path("/tmp"), logs)) {
      FileSystem.mkdirs(files, shared, new FsPermission((short) 01777));
    }
    files.setOwner(logs, "yarn", "yarn");
    for (String user : users) {
      Path home = new Path("/user", user);
      FileSystem.mkdirs(files, home, new FsPermission((short) 0700));
      files.setOwner(home, user, user);
    }
  }

  private void awaitDataNodes(int count) throws Exception {
    for (NameNode nameNode : nameNodes) {
      var known = nameNode.getNamesystem().getBlockManager().getDatanodeManager();
      Support.await("the DataNodes", () -> !nameNode.isInSafeMode()
          && known.getDatanodeListForReport(DatanodeReportType.LIVE).stream()
              .filter(node -> node.getCapacity() > 0).count() == count);
    }
  }

  /** Returns once the other NameNode knows every replica: the DataNodes tell each of them separately. */
  void failOver() throws Exception {
    Map<String, Integer> before = countReplicas();
    nameNodes.get(activeIndex).getRpcServer().transitionToStandby(Managers.BY_USER);
    activeIndex = 1 - activeIndex;
    nameNodes.get(activeIndex).getRpcServer().transitionToActive(Managers.BY_USER);
    Support.await("the replicas to be reported", () -> countReplicas().entrySet().stream()
        .allMatch(file -> file.getValue() >= before.getOrDefault(file.getKey(), 0)));
  }

  /** Writes a block for each comma-separated list of hosts, and returns the file's URL. */
  Path write(String name, int blockBytes, List<String> replicas) throws Exception {
    FileSystem files = FileSystem.get(conf);
    Path path = files.makeQualified(new Path(name));
    try (var out = files.create(path, true, 4096, (short) 1, blockBytes)) {
      for (String hosts : replicas) {
        choose(path, Arrays.asList(hosts.split(",")));
        out.write(new byte[blockBytes]);
        out.hflush();
      }
    } finally {
      ChosenPlacement.CHOSEN.clear();
    }
    Support.await("the replicas to be reported", () -> {
      var blocks = files.getFileBlockLocations(path, 0, Long.MAX_VALUE);
      for (int i = 0; i < blocks.length; i++) {
        if (blocks[i].getHosts().length < replicas.get(i).split(",").length) {
          return false;
        }
      }
      return true;
    });
    return path;
  }

  /** Copies a file of this host, for everyone to read. With no hosts, HDFS chooses them. */
  void put(String source, String name, long blockBytes, List<String> hosts) throws IOException {
    FileSystem files = FileSystem.get(conf);
    Path path = new Path(name);
    short replicas = hosts.isEmpty() ? files.getDefaultReplication(path) : 1;
    if (!hosts.isEmpty()) {
      choose(path, hosts);
    }
    try (var out = files.create(path, true, 4096, replicas, blockBytes)) {
      Files.copy(Paths.get(source), out);
    } finally {
      ChosenPlacement.CHOSEN.clear();
    }
  }

  /** Has a file's next blocks go to just these hosts. */
  private void choose(Path path, List<String> hosts) {
    var known = nameNodes.get(activeIndex).getNamesystem().getBlockManager().getDatanodeManager();
    ChosenPlacement.CHOSEN.put(path.toUri().getPath(), hosts.stream()
        .map(host -> known.getDatanodeByHost(new InetSocketAddress(host, 0).getAddress().getHostAddress()))
        .map(node -> node.getStorageInfos()[0])
        .toArray(DatanodeStorageInfo[]::new));
  }

  /** For each file, the replicas of all its blocks. */
  private Map<String, Integer> countReplicas() throws IOException {
    Map<String, Integer> counts = new HashMap<>();
    for (var files = FileSystem.get(conf).listFiles(new Path("/"), true); files.hasNext(); ) {
      var file = files.next();
      int replicas = 0;
      for (var block : file.getBlockLocations()) {
        replicas += block.getHosts().length;
      }
      counts.put(file.getPath().toString(), replicas);
    }
    return counts;
  }

  void startNameNodes() throws Exception {
    HdfsConfiguration.init();
    boolean ha = conf.get("dfs.nameservices") != null;
    Configuration first = nameNodeConf("nn1");
    NameNode.initializeGenericKeys(first, first.get("dfs.nameservice.id"), ha ? "nn1" : null);
    NameNode.format(first);
    if (ha) {
      FileSystem local = FileSystem.getLocal(conf).getRaw();
      FileUtil.copy(local, folderOf("nn1"), local, folderOf("nn2"), false, conf);
    }
    for (String id : ha ? List.of("nn1", "nn2") : List.of("nn1")) {
      nameNodes.add(new NameNode(nameNodeConf(id)));
    }
    if (ha) {
      nameNodes.get(0).getRpcServer().transitionToActive(Managers.BY_USER);
    }
  }

  private Path folderOf(String daemon) {
    return new Path("file://" + conf.get("hadoop.tmp.dir"), daemon);
  }

  private Configuration nameNodeConf(String id) {
    Configuration own = new HdfsConfiguration(conf);
    if (conf.get("dfs.nameservices") != null) {
      own.set("dfs.nameservice.id", conf.getTrimmedStrings("dfs.nameservices")[0]);
      own.set("dfs.ha.namenode.id", id);
    }
    own.set("dfs.namenode.name.dir", folderOf(id).toString());
    own.set("dfs.block.replicator.classname", ChosenPlacement.class.getName());
    return own;
  }

  private Configuration dataNodeConf(String host) {
    Configuration own = new HdfsConfiguration(conf);
    own.set("dfs.datanode.hostname", host);
    for (String server : List.of("address", "ipc.address", "http.address")) {
      own.set("dfs.datanode." + server, host + ":0");
    }
    own.set("dfs.datanode.data.dir", folderOf("data-" + host).toString());
    own.set("hadoop.rpc.socket.factory.class.DatanodeProtocolPB", OwnAddress.class.getName());
    return own;
  }
}
