"""What workers leave behind: a job's ``output=``, and files that would be lost without one."""
