/* Who holds how much of each GPU, in a file that every process maps.

   A process shows that it lives by a lock on the byte numbered like its account. The kernel drops
   the lock however the process ends, whereas kill(pid, 0) takes a zombie for alive. */
#include "box.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct {
    int64_t opened; /* accounts ever opened; once the file is full, closed ones are reused */
    Account accounts[];
} Ledger;

static Ledger *ledger;
static int64_t capacity;
/* A descriptor's own locks are invisible to it, so one holds them and the other looks. */
static int holder = -1, observer = -1;
static Account *own[MAX_GPUS + 1];

static struct flock byte(int64_t offset, short type) {
    return (struct flock){.l_type = type, .l_whence = SEEK_SET, .l_start = offset, .l_len = 1};
}

static bool set_lock(int64_t offset, short type) {
    struct flock lock = byte(offset, type);
    while (fcntl(holder, F_OFD_SETLKW, &lock))
        if (errno != EINTR) return false;
    return true;
}

static bool is_alive(const Account *account) {
    struct flock lock = byte(account - ledger->accounts, F_WRLCK);
    return !account->closed && !fcntl(observer, F_OFD_GETLK, &lock) && lock.l_type != F_UNLCK;
}

static Account *end(void) {
    return ledger->accounts + (ledger->opened < capacity ? ledger->opened : capacity);
}

bool ledger_open(const Box *box) {
    char path[sizeof box->folder + 16];
    struct stat status;
    snprintf(path, sizeof path, "%s/ledger", box->folder);
    holder = open(path, O_RDWR | O_CLOEXEC);
    observer = open(path, O_RDWR | O_CLOEXEC);
    if (holder < 0 || observer < 0 || fstat(observer, &status)) return false;
    capacity = (status.st_size - (int64_t)sizeof(Ledger)) / (int64_t)sizeof(Account);
    ledger = mmap(NULL, status.st_size, PROT_READ | PROT_WRITE, MAP_SHARED, observer, 0);
    return ledger != MAP_FAILED;
}

/* A forked child shares its parent's locks, and would keep the parent's memory booked. */
void ledger_leave_after_fork(void) {
    close(holder);
    holder = -1;
}

const Account *ledger_next(int gpu, const Account *after) {
    for (const Account *account = after ? after + 1 : ledger->accounts; account < end(); account++)
        if (account->gpu == gpu && account->total && is_alive(account)) return account;
    return NULL;
}

int64_t ledger_used(int gpu) {
    int64_t used = 0;
    for (const Account *account = NULL; (account = ledger_next(gpu, account));)
        used += account->total;
    return used;
}

static Account *open_account(int gpu) {
    /* Marking the dead here spares every later reader a system call for each. */
    for (Account *account = ledger->accounts; account < end(); account++)
        if (!is_alive(account)) account->closed = true;
    for (int64_t tried = 0; tried < capacity; tried++) {
        int64_t turn = ledger->opened++;
        Account *account = &ledger->accounts[turn % capacity];
        if (turn >= capacity && !account->closed) continue;
        *account = (Account){.pid = getpid(), .gpu = gpu};
        return set_lock(turn % capacity, F_WRLCK) ? account : NULL;
    }
    return NULL;
}

bool ledger_charge(int gpu, Category category, int64_t change, int64_t limit) {
    /* The byte after the accounts' is the lock that writers take. */
    if (!set_lock(capacity, F_WRLCK)) return false;
    if (!own[gpu - HOST]) own[gpu - HOST] = open_account(gpu);
    Account *account = own[gpu - HOST];
    bool fits = account && (change <= 0 || change <= limit - ledger_used(gpu));
    if (fits) {
        account->total += change;
        account->bytes[category] += change;
        if (account->total > account->peak_total) account->peak_total = account->total;
        if (account->bytes[category] > account->peak_bytes[category])
            account->peak_bytes[category] = account->bytes[category];
    }
    set_lock(capacity, F_UNLCK);
    return fits;
}
