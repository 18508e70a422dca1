import java.nio.file.Files;
import java.nio.file.Paths;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.hdfs.DistributedFileSystem;
import org.apache.hadoop.hdfs.HdfsConfiguration;
import org.apache.hadoop.hdfs.protocol.ErasureCodingPolicy;
import org.apache.hadoop.hdfs.protocol.LocatedStripedBlock;
import org.apache.hadoop.hdfs.tools.DFSck;
import org.apache.hadoop.hdfs.util.StripedBlockUtil;
import org.apache.hadoop.io.erasurecode.ECSchema;

/**
 * Writes a file under a built-in policy and one under a policy of its own, and saves fsck's report on them.
 * Prints each part's path, host and bytes of data, by Hadoop's own client. Arguments: folder, length, report.
 */
public class WriteStriped {
  public static void main(String[] args) throws Exception {
    Configuration conf = new HdfsConfiguration();
    var hdfs = (DistributedFileSystem) new Path(args[0]).getFileSystem(conf);
    var own = new ErasureCodingPolicy(new ECSchema("xor", 2, 1), 64 * 1024);
    hdfs.addErasureCodingPolicies(new ErasureCodingPolicy[] {own});
    for (String name : new String[] {"XOR-2-1-1024k", own.getName()}) {
      hdfs.enableErasureCodingPolicy(name);
      Path path = new Path(args[0], name);
      try (var out = hdfs.createFile(path).recursive().blockSize(8 << 20).ecPolicyName(name).build()) {
        out.write(new byte[Integer.parseInt(args[1])]);
      }
      var group = (LocatedStripedBlock) hdfs.getClient().getLocatedBlocks(path.toString(), 0).get(0);
      var parts = StripedBlockUtil.parseStripedBlockGroup(group, hdfs.getErasureCodingPolicy(path).getCellSize(), 2, 1);
      for (int part = 0; part < parts.length; part++) {
        var on = parts[part].getLocations()[0];
        System.out.println(path + " " + on.getHostName() + " " + (part < 2 ? parts[part].getBlockSize() : 0));
      }
    }
    try (var report = new java.io.PrintStream(Files.newOutputStream(Paths.get(args[2])))) {
      new DFSck(conf, report).run(new String[] {args[0], "-files", "-blocks", "-locations"});
    }
  }
}
