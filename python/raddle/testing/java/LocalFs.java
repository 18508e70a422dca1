package org.apache.hadoop.fs.local;

import java.io.IOException;
import java.net.URI;
import java.net.URISyntaxException;
import java.nio.file.Files;
import java.nio.file.Paths;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.ChecksumFs;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.permission.FsPermission;

/**
 * Takes the place of Hadoop's class, to set a file's mode as the native library would. Without that,
 * a node starts a chmod process for each file of an archive, and takes minutes over an environment.
 */
public final class LocalFs extends ChecksumFs {
  LocalFs(URI unused, Configuration conf) throws IOException, URISyntaxException {
    super(new RawLocalFs(conf));
  }

  @Override
  public void setPermission(Path path, FsPermission permission) throws IOException {
    Files.setAttribute(Paths.get(path.toUri().getPath()), "unix:mode", (int) permission.toShort());
  }
}
